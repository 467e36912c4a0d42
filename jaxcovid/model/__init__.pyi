from .extractor import FeatureExtractor as FeatureExtractor
from .fitting import Fitter as Fitter
from .fitting import fit as fit
from .fitting import samples_of as samples_of
from .model import Answers as Answers
from .model import Model as Model
from .saving import load as load
from .saving import save as save
