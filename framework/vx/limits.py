"""What both a recipe and a saved model may ask for. Checking a model against it needs no recipe's schema."""

import re

DEVICE_NAME = re.compile(r"auto|cpu|mps|cuda(:\d{1,3})?")
DEVICE_HINT = "auto, cpu, mps, cuda or one GPU such as cuda:1"
MAX_IMAGE_SIZE = 4096
