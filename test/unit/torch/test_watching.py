import numpy as np
import pytest
from torch_support import nn, torch

from miopen_ir.torch import watching
from miopen_ir.torch.watching import Watch, take_over_memory


def large_filter():
    return nn.Parameter(torch.randn(128, 64, 3, 3).to(memory_format=torch.channels_last), requires_grad=False)


@pytest.fixture
def reads(monkeypatch):
    """A list that grows by one each time that a tensor's values are read."""
    made, read = [], watching.as_bytes
    monkeypatch.setattr(watching, "as_bytes", lambda tensor: made.append(None) or read(tensor))
    return made


def fused_step(w):
    w.grad = torch.zeros_like(w)
    w.grad[5, 7, 1, 2] = 1
    torch.optim.SGD([w], lr=1, fused=True).step()


WRITES = {
    "data": lambda w: w.data[5, 7, 1, 2].add_(1),
    "index": lambda w: w.data.index_put_(tuple(torch.tensor([[5], [7], [1], [2]])), torch.tensor(9.0)),
    "numpy": lambda w: w.numpy()[5, 7, 1].fill(9),
    "storage": lambda w: w.untyped_storage()[400:404].fill_(0),
    "fused optimizer": fused_step,
    "other view": lambda w: setattr(w, "data", w.data.mT),
    "other memory": lambda w: setattr(w, "data", w.data.flip(0)),
    "shared memory": lambda w: w.share_memory_().data[5, 7, 1, 2].add_(1),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_small_write_to_a_large_tensor_is_seen_by_every_watch(write):
    w = large_filter()
    first, second = Watch(w), Watch(w)
    WRITES[write](w)
    assert not first.is_unchanged(w)
    assert Watch(w).is_unchanged(w)
    assert not second.is_unchanged(w)


ALIASES = {
    "numpy": lambda w: w.numpy(),
    "dlpack": np.from_dlpack,
    "dlpack of data": lambda w: np.from_dlpack(w.data),
    "data": lambda w: w.data,
}


@pytest.mark.parametrize("alias", ALIASES)
@pytest.mark.parametrize("made_first", [False, True])
def test_a_write_through_an_alias_that_is_kept_is_seen(alias, made_first):
    w = large_filter()
    array = ALIASES[alias](w) if made_first else None
    watch = Watch(w)
    array = array if made_first else ALIASES[alias](w)
    assert watch.is_unchanged(w)
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        pytest.skip("this NumPy makes arrays from DLPack read-only")
    array[5, 7, 1, 2] += 1
    assert not watch.is_unchanged(w)


def test_a_write_to_borrowed_memory_is_seen():
    array = np.zeros(100_000, np.float32)
    w = torch.from_numpy(array)
    watch = Watch(w)
    assert watch.is_unchanged(w)
    array[777] = -0.0
    assert not watch.is_unchanged(w)


def test_values_are_read_only_after_someone_could_have_written_them(reads):
    w = large_filter()
    address = w.data_ptr()
    watches = Watch(w), Watch(w)
    w.sum()
    assert all(watch.is_unchanged(w) for watch in watches * 3)
    assert len(reads) == 2
    assert w.data_ptr() == address
    assert all(watch.is_unchanged(w) for watch in watches * 3)
    assert len(reads) == 4


def test_a_tensor_that_took_over_its_memory_is_not_read_again(reads):
    w = nn.Parameter(torch.from_numpy(np.arange(4, dtype=np.float32)))
    take_over_memory(w)
    assert Watch(w).is_unchanged(w)
    assert (len(reads), w.tolist()) == (1, [0, 1, 2, 3])
