class LabError(Exception):
    """The lab could not do what was asked. The message is complete without a traceback."""
