from pathlib import Path
from typing import Any

import timm
from timm.layers.format import Format
from timm.models.vision_transformer import VisionTransformer

import vx


def timm_model(
    classes: int, image_size: int, *, architecture: str = "resnet18.a1_in1k", pretrained: bool | Path = True
) -> vx.Model:
    """Any network of the timm library, such as DINOv2 or EfficientNet.

    architecture: timm's name for it, such as `vit_small_patch14_dinov2.lvd142m`.
    pretrained: `true` for its weights from the Hugging Face hub, `false` for random ones, or a file.
    """
    try:  # This also refuses timm's `hf-hub:` and `local-dir:` names, which would fetch things.
        config = timm.get_pretrained_cfg(architecture) if timm.is_model(architecture) else None
    except RuntimeError:
        config = None
    if config is None:
        known = [*timm.list_pretrained(), *timm.list_models()]
        raise vx.UserError(
            f"timm has no architecture '{architecture}'. {vx.did_you_mean(architecture, known)}"
        )
    arguments: dict[str, Any] = {"img_size": image_size} if config.fixed_input_size else {}
    try:
        network = timm.create_model(architecture, num_classes=0, **arguments)
    except (AssertionError, ValueError, ZeroDivisionError) as error:
        raise vx.UserError(f"{architecture} can't take an image_size of {image_size} ({error}).") from error
    width: Any = getattr(network, "head_hidden_size", network.num_features)

    if isinstance(network, VisionTransformer):
        network.register_forward_pre_hook(fit_to_view)

    def load() -> None:
        file = pretrained if isinstance(pretrained, Path) else None
        vx.load_weights(network, vx.hub_weights(architecture, file, **arguments), file or architecture)

    described: Any = getattr(network, "feature_info", ())
    modules = dict(network.named_modules())
    layers = [each["module"] for each in described if each["module"] and each["module"] in modules]
    loader = load if pretrained else None
    return vx.Model(
        network,
        width,
        classes,
        mean=config.mean,
        std=config.std,
        load_pretrained=loader,
        layers=layers,
        prefix_tokens=getattr(network, "num_prefix_tokens", 0),
    )


def fit_to_view(network: Any, inputs: tuple[Any, ...]) -> None:
    """Let a ViT take a view of another size. At its own, it keeps timm's fixed path, which exports well."""
    patches = network.patch_embed
    is_other = tuple(inputs[0].shape[2:]) != tuple(patches.img_size)
    if is_other != network.dynamic_img_size and hasattr(patches, "dynamic_img_pad"):
        network.dynamic_img_size = patches.dynamic_img_pad = is_other
        patches.strict_img_size = patches.flatten = not is_other
        patches.output_fmt = Format.NHWC if is_other else Format.NCHW
