from .data import Dataset as Dataset
from .data import load_dataset as load_dataset
from .data import read_image as read_image
from .errors import JaxcovidError as JaxcovidError
from .fusion import CCAFusion as CCAFusion
from .fusion import DCAFusion as DCAFusion
from .lmpl import LMPLClassifier as LMPLClassifier
