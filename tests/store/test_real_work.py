"""A store with the real libraries: in other processes, in pools of workers, and in a notebook."""

import importlib.util
import queue
import sys

import pytest
from store.store_support import finish
from support import child_environment

# Each makes a value that differs with n, and has sets or strings inside where it can.
VALUES = {
    "numpy": [
        "{'a', 'b', 'c', n, frozenset('xyz'), (None, 1.5)}",
        "np.array([{'a', 'b'}, n], object)",
        "np.ma.array([1, n], mask=[1, 0])",
        "np.zeros(2, [('a', 'u1'), ('b', f'f{4 * n}')])",
        "np.dtype(f'U{n}')",
        "np.polynomial.Polynomial([1, n])",
        "m('datetime').datetime(2020, 1, n, tzinfo=m('datetime').UTC)",
        "m('decimal').Decimal(n), m('fractions').Fraction(1, 3), m('uuid').UUID(int=1)",
        "m('collections').Counter('ab' * n), m('collections').deque([range(3)])",
        "m('re').compile('a' * n)",
        "m('functools').partial(np.add, n)",
        "[int, float][n - 1]",
        "Node(Node(n)), Point(1, frozenset(map(Side, 'lr')))",
        "{Node(n * i) for i in range(20)}",
        "lambda: n",
        "m('cachecore.data').Dataset.range(n).shuffle(2).map(abs, 2)",
    ],
    "pandas": [
        "m('pandas').DataFrame({'a': ['x', 'y'], 'b': [1, n], "
        "'c': m('pandas').Categorical(['u', 'v'])})",
        "m('pandas').Series([1, None], "
        "m('pandas').date_range('2020', periods=2, tz='UTC'), 'Int64', n)",
    ],
    "polars": ["m('polars').DataFrame({'a': ['x', str(n)], 'b': [[1], [2]], 'c': [{'k': 1}] * 2})"],
    "pyarrow": ["m('pyarrow').table({'a': ['x', None], 'b': [[1], [n]]})"],
    "xarray": ["m('xarray').DataArray([1, n], {'x': ['a', 'b']})"],
    "scipy": [
        "m('scipy.sparse').eye(n, format='csr')",
        "m('scipy.stats').norm(n), m('scipy.stats').norm",
        "m('scipy.interpolate').CubicSpline([0, 1, 2], [0, 1, n])",
    ],
    "sklearn": [
        "m('sklearn.ensemble').RandomForestRegressor(2, random_state=0).fit([[0], [1]], [0, n])",
        "m('sklearn.feature_extraction.text').TfidfVectorizer(stop_words=['xx'])"
        ".fit(['aa bb', 'c' * 2 * n])",
    ],
    "tqdm": ["m('tqdm').tqdm([n], file=m('io').StringIO())"],
    "PIL": ["m('PIL.Image').new('RGB', (2, 2), n)"],
    "pydantic": ["m('pydantic').create_model('M', __module__='__main__', a=(int, n))()"],
    "attr": ["m('attr').make_class('A', ['x'], frozen=True)(n)"],
    "torch": [
        "m('torch').full([2], n, dtype=m('torch').bfloat16)",
        "m('torch').manual_seed(n) and m('torch').nn.TransformerEncoderLayer(4, 2, 8)",
    ],
}
KEYING = """
    import dataclasses, enum
    from importlib import import_module as m
    class Node:
        def __init__(self, next): self.next, self.itself = next, self
    @dataclasses.dataclass(frozen=True)
    class Point:
        x: int
        y: frozenset
    class Side(enum.Enum):
        L, R = "lr"
    def as_argument(text, n):
        return memoize(store=STORE, name=text)(lambda value: os.environ["RUN"])
    def as_global(value):
        return memoize(store=STORE)(lambda text: [value, os.environ["RUN"]][1])
    for text in sys.argv[1:]:
        for n in 1, 2:
            value = eval(f"lambda n: ({text})")(n)
            if os.environ["RUN"] == "first" and n == 2:
                break
            print(as_argument(text, n)(value), as_global(value)(text), text)
"""


def test_the_values_of_each_library_have_the_same_key_in_another_process(project):
    texts = [it for name in VALUES if importlib.util.find_spec(name) for it in VALUES[name]]
    project.run(KEYING, *texts, RUN="first", PYTHONHASHSEED="1")
    lines = project.run(KEYING, *texts, RUN="second", PYTHONHASHSEED="2").splitlines()
    assert lines == [f"{run} {run} {text}" for text in texts for run in ("first", "second")]


def test_torchs_modes_and_gradients_keep_results_apart(project):
    torch = pytest.importorskip("torch")
    source = """
        import torch
        model = torch.nn.Linear(2, 2)
        @memoize(0, store=STORE)
        def predict(x): return model(x)
    """
    module, x = project.start(source), torch.ones(2)
    with torch.no_grad():
        first = module.predict(x)
        with torch.autocast("cpu"):
            assert module.predict(x).dtype == torch.bfloat16
        assert module.predict(x).equal(first) and module.predict.stats().store_hits == 1
        module.model.bias += 1
        assert not module.predict(x).equal(first)
    assert module.predict(x).grad_fn is not None and module.predict(x).grad_fn is not None


def test_a_native_readers_file_is_followed(project):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    source = """
        import pandas as pd
        @memoize(store=STORE)
        def total(path):
            runs.append(path)
            return pd.read_parquet(path).sum().to_frame()
    """
    for value, runs in (1, 1), (1, 0), (2, 1):
        pandas.DataFrame({"a": [value]}).to_parquet("rows.parquet")
        assert project.start(source).total("rows.parquet").iloc[0, 0] == value
        assert project.take_runs() == runs


def test_a_tokenizer_counts_by_its_vocabulary_and_not_by_its_last_call(project):
    transformers = pytest.importorskip("transformers")
    tokenizers = pytest.importorskip("tokenizers")

    def start():
        model = tokenizers.models.WordLevel({"?": 0, "a": 1, "b": 2}, "?")
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizers.Tokenizer(model)
        )
        source = """
            @memoize(store=STORE)
            def encode(text):
                runs.append(text)
                return tokenizer(text, truncation=True, max_length=4)["input_ids"]
        """
        return project.start(source, tokenizer=tokenizer)

    module = start()
    assert [module.encode(text) for text in "abca"] == [[1], [2], [0], [1]]
    module = start()
    assert [module.encode(text) for text in "cb"] == [[0], [2]] and project.take_runs() == 3
    module.tokenizer.add_tokens("c")
    assert module.encode("c") == [3]


POOLS = {
    "joblib": "import joblib; results = joblib.Parallel(2)(map(joblib.delayed(f), [1, 2] * 4))",
    "spawn": (
        "import multiprocessing as m; p = m.get_context('spawn').Pool(2); "
        "results = p.map(f, [1, 2] * 4); p.close(); p.join()"
    ),
}


@pytest.mark.parametrize("pool", POOLS)
def test_workers_and_their_parent_share_one_build(project, pool):
    pytest.importorskip(pool.replace("spawn", "multiprocessing"))
    source = f"""
        import dataclasses
        K = 10
        @dataclasses.dataclass
        class Score:
            value: int
        def scaled(x): return x * K
        @memoize(store=STORE)
        def f(x):
            ran()
            return Score(scaled(x))
        if __name__ == "__main__":
            f.invalidate(3)
            {POOLS[pool]}
            print(results == [f(1), f(2)] * 4, f(2))
    """
    assert project.run(source) == project.run(source) == "True Score(value=20)"
    assert project.runs_in_processes == 2


def test_two_scripts_with_the_same_names_stay_apart_under_a_version(project):
    source = "@memoize(store=STORE, version=1)\ndef f(): return os.getcwd()\nprint(f())"
    first = project.run(source)
    project.folder = project.folder / "other"
    project.folder.mkdir()
    assert project.run(source) != first


def test_four_processes_share_one_copy_of_an_array(project):
    if sys.platform != "linux":
        pytest.skip("needs /proc")
    source = """
        array = memoize(store=STORE)(lambda: np.ones(2_000_000))()
        print(array.sum(), flush=True)
        input()
        maps = open("/proc/self/smaps").read().split("cachecore-store")[1]
        print(dict(line.split()[:2] for line in maps.splitlines()[1:20])["Pss:"], flush=True)
        input()
    """
    processes = [project.spawn(source) for _ in range(4)]
    assert [it.stdout.readline() for it in processes] == ["2000000.0\n"] * 4
    shares = []
    for process in processes:
        print(file=process.stdin, flush=True)
        shares.append(int(process.stdout.readline()))
    for process in processes:
        print(file=process.stdin, flush=True)
        finish(process)
    assert sum(shares) == pytest.approx(16_000_000 / 1024, rel=0.05)


def test_a_notebook_that_is_edited_and_restarted(project):
    pytest.importorskip("ipykernel")
    manager = pytest.importorskip("jupyter_client").KernelManager(transport="ipc", ip="kernel")
    manager.start_kernel(env=child_environment(), cwd=project.folder)
    client = manager.client()

    def run(*cells):
        texts = []

        def hear(message):
            texts.append(message["content"].get("text") or message["content"].get("evalue", ""))

        for cell in cells:
            client.execute_interactive(cell, output_hook=hear, timeout=60)
        return "".join(texts).split()

    cells = [
        "import math\nfrom cachecore import memoize\nSCALE = 2",
        "def helper(x):\n    return math.floor(x) * SCALE",
        "@memoize(store='.cache')\ndef f(x):\n    print('ran')\n    return helper(x)",
    ]
    try:
        client.wait_for_ready(60)
        assert run(*cells, "print(f(3), f(3))") == ["ran", "6", "6"]
        assert run("# A comment\n" + cells[1], cells[2], "print(f(3))") == ["6"]
        assert run("def helper(x): return x + SCALE", "print(f(3))") == ["ran", "5"]
        assert run("SCALE = 4", "print(f(3))") == ["ran", "7"]
        manager.restart_kernel(now=True)
        client.wait_for_ready(60)
        assert run("\n".join(cells), "print(f(3))") == ["6"]
    except queue.Empty:
        pytest.fail("the kernel does not answer")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
