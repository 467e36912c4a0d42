from .estimator import LMPLClassifier as LMPLClassifier
from .fitting import fit as fit
from .model import Lmpl as Lmpl
from .model import scores as scores
