from .maps import heat_maps as heat_maps
from .methods import Method as Method
