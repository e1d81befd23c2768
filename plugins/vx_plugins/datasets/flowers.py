import vx

ADDRESS = "https://storage.googleapis.com/download.tensorflow.org/example_images/flower_photos.tgz"
SHA256 = "4c54ace7911aaffe13a365c34f650e71dd5bf1be0a58b464e5a7183e3e595d9c"


def flowers() -> vx.Dataset:
    """TensorFlow's 3,670 photographs of five kinds of flower.

    They are downloaded once (229 MB) into VX_DATA. CC BY 2.0; its LICENSE.txt credits each photographer.
    """
    return vx.read_folder(vx.download(ADDRESS, SHA256, "flower_photos"))
