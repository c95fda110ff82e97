"""Search spaces, the Optuna study, and the only code that touches Ray."""

import os

# Ray reads these when it is imported, and its processes inherit them. They are set here because Python runs this
# file before any module that imports Ray.
os.environ.update(
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # despite the name, this is what keeps every listener on loopback
    RAY_USAGE_STATS_ENABLED="0",
    RAY_AIR_NEW_OUTPUT="0",  # the new reporter prints to standard output even when told to be silent
    RAY_CHDIR_TO_TRIAL_DIR="0",
    TUNE_DISABLE_AUTO_INIT="1",  # Tune must never start a Ray of its own, without these precautions
    TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
    TUNE_DISABLE_SIGINT_HANDLER="1",
    TUNE_DISABLE_STRICT_METRIC_CHECKING="1",
    TUNE_GLOBAL_CHECKPOINT_S="1e9",  # its snapshots are never read, and grow with every trial
    TUNE_PRINT_ALL_TRIAL_ERRORS="0",
)
