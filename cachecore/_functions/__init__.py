"""The cold side of `CapturedFunction`."""
