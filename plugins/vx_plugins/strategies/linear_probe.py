from torch import Tensor

import vx


class LinearProbe(vx.HeadStrategy):
    """Fit a linear head on a frozen backbone's embeddings, in seconds.

    decay: The strength of the L2 penalty: the inverse of scikit-learn's C, on features of unit mean length.
    """

    takes_tags = True

    def __init__(self, model: vx.Model, task: vx.Task, *, decay: vx.Positive = 0.1) -> None:
        super().__init__(model, task)
        self.decay = decay

    def fit(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        known = self.task.target.is_labeled(labels)
        return self.task.target.fit(features[known], labels[known], self.decay)
