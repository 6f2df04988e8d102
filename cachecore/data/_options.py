"""`Options`, and the groups of settings in it. Each is a list of annotations."""

import enum
import functools
import typing
from typing import Any, Self

from cachecore._base.checks import wrong_type
from cachecore.data._stages import checks
from cachecore.data._stages.stage import Stage
from cachecore.data._state.layout import in_order
from cachecore.errors import InvalidArgumentError


class AutoShardPolicy(enum.IntEnum):
    """For `DistributeOptions.auto_shard_policy`, which has no effect: use `Dataset.shard`."""

    OFF = -1
    AUTO = 0
    FILE = 1
    DATA = 2
    HINT = 3


class AutotuneAlgorithm(enum.Enum):
    """For `AutotuneOptions.autotune_algorithm`, which has no effect."""

    DEFAULT = 0
    HILL_CLIMB = 1
    GRADIENT_DESCENT = 2
    MAX_PARALLELISM = 3
    STAGE_BASED = 4


class ExternalStatePolicy(enum.Enum):
    """For `Options.experimental_external_state_policy`, which has no effect."""

    WARN = 0
    IGNORE = 1
    FAIL = 2


_OLDER_NAMES = {f"experimental_{name}": name for name in ("deterministic", "threading")}


class _Settings:
    """Has the attributes that its subclass annotates, and checks what they are set to."""

    def __init__(self) -> None:
        for name, kind in self._kinds().items():
            vars(self)[name] = kind() if issubclass(kind, _Settings) else None

    def __setattr__(self, name: str, value: Any) -> None:
        name = _OLDER_NAMES.get(name, name)
        if (kind := self._kinds().get(name)) is None:
            raise AttributeError(f"{type(self).__name__} has no option {name!r}")
        if "_is_frozen" in vars(self):
            raise InvalidArgumentError("a Dataset's options cannot change: use with_options")
        if value is None and not issubclass(kind, _Settings):
            pass
        elif kind is bool:
            value = checks.flag(value, name)
        elif kind is int:
            value = checks.integer(value, name, 0)
        elif not isinstance(value, kind):
            raise wrong_type(name, f"of type {kind.__name__}", value)
        vars(self)[name] = value

    @classmethod
    @functools.cache
    def _kinds(cls) -> dict[str, Any]:
        """The type of each setting, without the None that they all allow."""
        hints = typing.get_type_hints(cls).items()
        kinds = {name: next(iter(typing.get_args(hint)), hint) for name, hint in hints}
        return {name: typing.get_origin(kind) or kind for name, kind in kinds.items()}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and flattened(self) == flattened(other)

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in flattened(self).items())
        return f"{type(self).__name__}({listed})"


def flattened(group: _Settings) -> dict[str, Any]:
    """What is set, by dotted names, as built-in values. Pickled Datasets hold this."""
    found: dict[str, Any] = {}
    for name in group._kinds():
        value = getattr(group, name)
        if isinstance(value, _Settings):
            found |= {f"{name}.{inner}": each for inner, each in flattened(value).items()}
        elif isinstance(value, enum.Enum):
            found[name] = value.value
        elif value is not None:
            found[name] = value.copy() if isinstance(value, list) else value
    return found


def assign(group: _Settings, settings: dict[str, Any], *, freeze: bool, prefix: str = "") -> None:
    """The reverse of `flattened`."""
    for name, kind in group._kinds().items():
        if issubclass(kind, _Settings):
            assign(getattr(group, name), settings, freeze=freeze, prefix=f"{prefix}{name}.")
        elif prefix + name in settings:
            setattr(group, name, kind(settings[prefix + name]))
    if freeze:
        vars(group)["_is_frozen"] = True


class AutotuneOptions(_Settings):
    """`Options.autotune`. All but `ram_budget` are accepted and have no effect.

    Attributes
    ----------
    ram_budget : int, optional
        The bytes that an iterator may hold in optional read-ahead. With None or 0, 256 MiB.
    """

    ram_budget: int | None
    autotune_algorithm: AutotuneAlgorithm | None
    cpu_budget: int | None
    enabled: bool | None
    initial_parallelism: int | None
    min_parallelism: int | None


class DistributeOptions(_Settings):
    """`Options.experimental_distribute`. TensorFlow's settings are accepted, and have no effect."""

    auto_shard_policy: AutoShardPolicy | None
    num_devices: int | None


class OptimizationOptions(_Settings):
    """`Options.experimental_optimization`. TensorFlow's are accepted, and have no effect."""

    apply_default_optimizations: bool | None
    filter_fusion: bool | None
    filter_parallelization: bool | None
    inject_prefetch: bool | None
    map_and_batch_fusion: bool | None
    map_and_filter_fusion: bool | None
    map_fusion: bool | None
    map_parallelization: bool | None
    noop_elimination: bool | None
    parallel_batch: bool | None
    seq_interleave_prefetch: bool | None
    shuffle_and_repeat_fusion: bool | None


class ServiceOptions(_Settings):
    """`Options.experimental_service`. TensorFlow's setting is accepted, and has no effect."""

    pinned: bool | None


class ThreadingOptions(_Settings):
    """`Options.threading`. TensorFlow's settings are accepted, and have no effect."""

    max_intra_op_parallelism: int | None
    private_threadpool_size: int | None


class Options(_Settings):
    """Settings for a whole pipeline, which `Dataset.with_options` attaches. None means not set.

    It has all of TensorFlow's. Those that are not listed here are accepted and have no effect.

    Attributes
    ----------
    deterministic : bool, optional
        With False, parallel stages that have no `deterministic` of their own may deliver elements
        as they are ready.
    autotune : AutotuneOptions
        Has `ram_budget`.

    Examples
    --------
    >>> options = cachecore.data.Options()
    >>> options.autotune.ram_budget = 2**20
    >>> Dataset.range(3).with_options(options).options()
    Options(autotune.ram_budget=1048576)
    """

    deterministic: bool | None
    autotune: AutotuneOptions
    dataset_name: str | None
    experimental_distribute: DistributeOptions
    experimental_external_state_policy: ExternalStatePolicy | None
    experimental_optimization: OptimizationOptions
    experimental_service: ServiceOptions
    experimental_slack: bool | None
    experimental_symbolic_checkpoint: bool | None
    experimental_warm_start: bool | None
    framework_type: list[str] | None
    threading: ThreadingOptions

    @property
    def experimental_deterministic(self) -> bool | None:
        """The older name of `deterministic`."""
        return self.deterministic

    @property
    def experimental_threading(self) -> ThreadingOptions:
        """The older name of `threading`."""
        return self.threading

    def merge(self, options: "Options") -> Self:
        """New options, with what is set in either.

        Parameters
        ----------
        options : Options
            The ones that win where both are set.
        """
        merged = type(self)()
        assign(merged, flattened(self) | settings_of(options), freeze=False)
        return merged


def settings_of(options: Options) -> dict[str, Any]:
    if not isinstance(options, Options):
        raise wrong_type("options", "an Options", options)
    return flattened(options)


def options_of(root: Stage) -> Options:
    """Those of a whole pipeline, which can't be changed. Later stages and later inputs win."""
    merged: dict[Stage, dict[str, Any]] = {}
    for stage in in_order(root):
        parts = [*(merged[source] for source in stage.inputs), vars(stage).get("settings", {})]
        merged[stage] = {name: value for part in parts for name, value in part.items()}
    options = Options()
    assign(options, merged[root], freeze=True)
    return options


# Pickles name a class by its module.
Options.__module__ = "cachecore.data"
for _class in (
    *(AutoShardPolicy, AutotuneAlgorithm, ExternalStatePolicy, AutotuneOptions, DistributeOptions),
    *(OptimizationOptions, ServiceOptions, ThreadingOptions),
):
    _class.__module__ = "cachecore.data.experimental"
