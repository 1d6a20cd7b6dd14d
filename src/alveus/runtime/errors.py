"""The ways in which a user's input can be at fault."""


class AlveusError(Exception):
    """A request that is refused. The message names the file, the cause and the remedy."""


class DamagedError(AlveusError):
    """A saved run or model is not as it was written."""


class ScanError(AlveusError):
    """One scan cannot be used. It is listed with this cause, and the rest go on."""
