import pytest

import vx

OPTIONS = {
    "cutmix": {"chance": 1},
    "wandb": {"offline": True},
    "mae": {"patches": 4, "decoder_width": 32, "decoder_depth": 1},
    "timm": {"architecture": "test_vit", "pretrained": False},
    "fixmatch": {"adaptive": True},
    "self_training": {"gate": 0, "threshold": 0.3, "every": 2},
}


@pytest.mark.parametrize("name", vx.models.names())
def test_models(name):
    vx.testing.check_model(name, **OPTIONS.get(name, {}))


@pytest.mark.parametrize("name", vx.losses.names())
def test_losses(name):
    vx.testing.check_loss(name)


@pytest.mark.parametrize("name", vx.strategies.names())
def test_strategies(name, trained):
    options = {"teacher": str(trained.folder)} if name == "distill" else OPTIONS.get(name, {})
    vx.testing.check_strategy(name, **options)


@pytest.mark.parametrize("name", vx.optimizers.names())
def test_optimizers(name):
    vx.testing.check_optimizer(name)


@pytest.mark.parametrize("name", vx.augmentations.names())
def test_augmentations(name):
    vx.testing.check_augmentation(name, **OPTIONS.get(name, {}))


@pytest.mark.parametrize("name", vx.loggers.names())
def test_loggers(name):
    vx.testing.check_logger(name, **OPTIONS.get(name, {}))


def test_a_semi_supervised_method_needs_only_its_rule():
    @vx.strategies.register("sure")
    class Sure(vx.SemiSupervised):
        """Every guess counts by its confidence."""

        def consistency(self, probabilities, logits, positions):
            return self.pseudo_loss(probabilities, logits, positions, probabilities.amax(1))

    vx.testing.check_strategy("sure")
