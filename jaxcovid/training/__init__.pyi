from .activations import Activations as Activations
from .activations import Inputs as Inputs
from .arrays import read_arrays as read_arrays
from .arrays import write_arrays as write_arrays
from .loop import train_stage as train_stage
from .samples import Samples as Samples
