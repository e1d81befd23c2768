import numpy as np

import vx

WHITE = 16


def digits() -> vx.Dataset:
    """scikit-learn's 1,797 handwritten digits of 8x8 pixels; works offline.

    From the UCI set Optical Recognition of Handwritten Digits (Alpaydin and Kaynak, CC BY 4.0).
    """
    from sklearn.datasets import load_digits

    bundle = load_digits()
    classes = [str(digit) for digit in bundle.target_names]
    images = (bundle.images * 255 / WHITE).round().astype(np.uint8)
    return vx.Dataset(classes, vx.from_arrays(images, bundle.target, classes, "digits"))
