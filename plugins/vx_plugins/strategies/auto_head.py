from torch import Tensor

import vx


class AutoHead(vx.HeadStrategy):
    """Fit a head that chooses its own layers, patches and unlabelled images.

    It blends ridge regressions on several pooled layers of a frozen backbone, by how well each predicts the
    labels of groups that it hasn't seen. The result is one linear head.
    """

    uses_unlabeled = True
    pools_layers = True
    takes_tags = True

    def fit(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        target = self.task.target
        indicators = target.indicators(labels[: len(self.task.labeled)])
        head = vx.fit_blend(features, self.model.parts, indicators, self.task.groups, target.is_exclusive)
        shares = [f"{space} {share:.0%}" for space, share in head.by_space.items() if share >= 0.005]
        text = f"The head chose: {', '.join(shares)}."
        if len(self.task.unlabeled):
            text += f" {head.unlabeled_share:.0%} of it averages over similar images, labelled or not."
        self.note(text)
        return head.weight, head.bias
