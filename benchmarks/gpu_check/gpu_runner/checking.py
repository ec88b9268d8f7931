"""Runs one check. The reference has been worked out already, as a range for each element of each result."""

from __future__ import annotations

import numpy as np

from gpu_runner.bundle import GUARD_BYTES, POISON, Bundle, bind
from gpu_runner.hosts import SCALAR_TYPES, Host


def run_check(bundle: Bundle, index: int, host: Host) -> dict[str, str]:
    """The outcome has a "failure" if any buffer is wrong afterwards."""
    case, arrays = bundle.case(index), bundle.arrays(f"cases/{index}")
    before = {key.removeprefix("before "): arrays[key] for key in arrays if key.startswith("before ")}
    function = bind(case, host, before)
    function.start()
    for buffer in case["plan"]["functions"][0]["buffers"]:
        name, dtype = buffer["name"], buffer["dtype"]
        after, guard = np.split(function.read(name), [-GUARD_BYTES])
        if (guard != POISON).any():
            return {"failure": f"a kernel wrote past the end of {name}"}
        if f"low {name}" in arrays:
            if dtype in SCALAR_TYPES:
                numbers = after.view(SCALAR_TYPES[dtype])
            else:
                values = bundle.arrays("values")[dtype]
                numbers = values[after.view(np.min_scalar_type(len(values) - 1))]
            if failure := outside_range(name, numbers, arrays[f"low {name}"], arrays[f"high {name}"]):
                return {"failure": failure}
        elif name in before and not np.array_equal(after, before[name]):
            return {"failure": f"{name} should only be read, but has changed"}
    return {}


def outside_range(name: str, numbers: np.ndarray, low: np.ndarray, high: np.ndarray) -> str | None:
    """Describes the elements that are outside their ranges. A range of NaN accepts only NaN."""
    is_right = ((low <= numbers) & (numbers <= high)) | (np.isnan(numbers) & np.isnan(low))
    if is_right.all():
        return None
    at = int(is_right.argmin())
    return (
        f"{np.count_nonzero(~is_right)} of the {is_right.size} elements of {name} are wrong; "
        f"element {at} is {numbers[at]:.9g}, and should be from {low[at]:.9g} to {high[at]:.9g}"
    )
