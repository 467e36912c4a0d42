from .auditing import audit as audit
from .demonstration import demo as demo
from .evaluating import evaluate as evaluate
from .explaining import explain as explain
from .looking import look_at as look_at
from .predicting import predict as predict
from .training import train as train
