import torch
from torch import Tensor, nn
from torch.nn import functional as F

import vx


class MAE(vx.SelfSupervised):
    """Learn features without labels, by filling in the hidden patches of an image.

    He et al., 2022: https://arxiv.org/abs/2111.06377. It is made for a ViT, which sees only the visible
    patches. Its features need fine-tuning, so nearest neighbours say little about them.

    mask: The share of the patches that is hidden.
    patches: Across the image, for a network that isn't a transformer.
    decoder_width: Of the decoder's tokens, in steps of 32.
    decoder_depth: Its number of transformer blocks.
    """

    keeps_last_epoch = True
    augment = vx.Augment(crop=(0.2, 1.0), flip=0.5)

    def __init__(
        self,
        model: vx.Model,
        task: vx.Task,
        *,
        mask: vx.Fraction = 0.75,
        patches: vx.Count = 6,
        decoder_width: vx.Count = 96,
        decoder_depth: vx.Count = 2,
    ) -> None:
        super().__init__(model, task)
        self.read = vx.PatchReader(model, task.view_size, patches)
        count, heads = self.read.side**2, max(1, decoder_width // 32)
        self.visible, width = max(1, min(count - 1, round(count * (1 - mask)))), 32 * heads
        self.patch = max(1, task.view_size // self.read.side)
        self.embed = nn.Sequential(nn.LayerNorm(self.read.channels), nn.Linear(self.read.channels, width))
        self.mask_token = nn.Parameter(0.02 * torch.randn(width))
        self.pos_embed = nn.Parameter(0.5 * torch.randn(count, width))
        blocks = (
            nn.TransformerEncoderLayer(width, heads, 4 * width, 0, "gelu", batch_first=True, norm_first=True)
            for _ in range(decoder_depth)
        )
        self.decoder = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, 3 * self.patch**2))

    def streams(self) -> list[vx.Stream]:
        return [vx.Stream(self.task.labeled + self.task.unlabeled, [self.task.augment])]

    def forward(self, batch: vx.Batch) -> Tensor:
        images = batch.images
        order = torch.rand(len(images), len(self.pos_embed), device=images.device).argsort(1)
        visible, hidden = order.tensor_split([self.visible], 1)
        encoded = self.embed(self.read(images, visible)).float()  # [B, visible, width]
        tokens = torch.cat([encoded, self.mask_token.expand(*hidden.shape, -1)], 1) + self.pos_embed[order]
        guesses = self.decoder(tokens)[:, self.visible :].float()
        whole = F.interpolate(images, self.read.side * self.patch)
        pixels = F.pixel_unshuffle(whole, self.patch).flatten(2).mT  # [B, patches, pixels of one]
        return mae_loss(guesses, pixels.take_along_dim(hidden[..., None], 1))


def mae_loss(guesses: Tensor, pixels: Tensor) -> Tensor:
    """The mean squared error, against patches [B, hidden, pixels] that are each normalised."""
    variance, mean = torch.var_mean(pixels, 2, keepdim=True)
    return F.mse_loss(guesses, (pixels - mean) / (variance + 1e-6).sqrt())
