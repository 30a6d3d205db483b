"""What can go wrong between us and the API server."""


class KubeError(Exception):
    """Its text is fit to show to a person."""


class ConfigError(KubeError):
    pass


class UnreachableError(KubeError):
    """No answer. The request may still take effect."""


class ApiError(KubeError):
    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(f"{message} (HTTP {status})")
        self.status = status
        self.message = message
        self.retry_after = retry_after
