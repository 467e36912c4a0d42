from .cca import fit_cca as fit_cca
from .dca import fit_dca as fit_dca
from .estimators import CCAFusion as CCAFusion
from .estimators import DCAFusion as DCAFusion
from .model import Combine as Combine
from .model import Fusion as Fusion
from .model import classical as classical
from .model import fuse as fuse
