from .auditing import audit as audit
from .demonstration import demo as demo
from .evaluating import evaluate as evaluate
from .explaining import explain as explain
from .predicting import predict as predict
from .settings import Splitting as Splitting
from .training import train as train
