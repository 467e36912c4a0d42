from .about import About as About
from .pictures import overlay as overlay
from .results import write_audit as write_audit
from .results import write_results as write_results
from .terminal import audit_text as audit_text
from .terminal import comparison_text as comparison_text
from .terminal import verdict as verdict
