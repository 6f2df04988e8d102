"""A stored result follows the code and the values that made it, and nothing else."""

import functools
import sys
import textwrap

import pytest

from cachecore import Store, memoize, register_type
from cachecore.errors import InvalidArgumentError

HEAD = "import argparse, collections, dataclasses, enum, functools, logging, re\n"
HEAD += "import string, threading\n"


def program(setup, body):
    return (
        f"{HEAD}{setup}\n@memoize(store=STORE)\ndef f(x):\n    runs.append(x)\n    return {body}\n"
    )


# In each, @@ is 2 at first and then 3.
CHANGES = {
    "body": ("", "x * @@"),
    "helper": ("def g(x): return x * @@", "g(x)"),
    "helper's helper": ("def h(x): return x * @@\ndef g(x): return h(x)", "g(x)"),
    "helper's default": ("def g(x, k=@@): return x * k", "g(x)"),
    "keyword default": ("def g(x, *, k=[@@]): return x * k[0]", "g(x)"),
    "global": ("K = @@", "x * K"),
    "in a comprehension": ("K = @@", "[x * K for _ in 'a'][0]"),
    "list": ("K = [1, [@@]]", "x * K[1][0]"),
    "item": ("K = {'a': @@}", "x * K['a']"),
    "dict's get": ("K = {'a': @@}", "x * K.get('a')"),
    "array": ("K = np.full(1000, @@)", "x * int(K.max())"),
    "attribute": ("args = argparse.Namespace(lr=@@)", "x * args.lr"),
    "closure": ("def make(k): return lambda x: x * k\ng = make(@@)", "g(x)"),
    "partial": ("g = functools.partial(int.__mul__, @@)", "g(x)"),
    "table of functions": ("T = {'a': lambda x: x * @@}", "T[min(T)](x)"),
    "method": ("class C:\n def m(self, x): return x * @@", "C().m(x)"),
    "base's method": ("class B:\n def m(self, x): return x * @@\nclass C(B): pass", "C().m(x)"),
    "property": ("class C:\n @property\n def k(self): return @@", "x * C().k"),
    "static method": ("class C:\n @staticmethod\n def k(): return @@", "x * C.k()"),
    "class data": ("class C:\n k = @@", "x * C().k"),
    "inherited setting": ("class B:\n k = @@\nclass C(B): pass", "x * C.k"),
    "library's table with a default": (
        "T = type('T', (dict,), {'__module__': 'string'})(a=@@)",
        "x * T.get('a') * T.setdefault('b', 1)",
    ),
    "instance": ("class C:\n def m(self, x): return x * self.k\nc = C(); c.k = @@", "c.m(x)"),
    "dataclass default": ("@dataclasses.dataclass\nclass C:\n k: int = @@", "x * C().k"),
    "enum's value": ("class E(enum.Enum):\n A = @@", "x * E.A.value"),
    "function's attribute": ("def g(): pass\ng.k = @@", "x * g.k"),
    "behind lru_cache": ("@functools.lru_cache\ndef g(x): return x * @@", "g(x)"),
    "behind memoize": ("@memoize\ndef g(x): return x * @@", "g(x)"),
    "behind a bare wrapper": (
        "def wrap(g): return lambda *a: g(*a)\n@wrap\ndef g(x): return x * @@",
        "g(x)",
    ),
    "behind a library's wrapper": ("@np.errstate(all='ignore')\ndef g(x): return x * @@", "g(x)"),
    "vectorized": ("g = np.vectorize(lambda x: x * @@)", "int(g(x))"),
    "dispatched": (
        "@functools.singledispatch\ndef g(x): pass\n@g.register\ndef _(x: int): return x * @@",
        "g(x)",
    ),
    "by globals()": ("def step_a(x): return x * @@", "globals()['step_' + 'a'](x)"),
    "library's object": ("T = string.Template('@@')", "x * int(T.substitute())"),
    "pattern": ("P = re.compile('@@')", "x * int(P.pattern)"),
    "beside a lock": ("K = [threading.Lock(), @@]", "x * max(K[1:])"),
    "handler": ("def g(x):\n try: return 1 // 0\n except ZeroDivisionError: return x * @@", "g(x)"),
    "setting in place of a default": (
        "K = @@\ndef g():\n global K\n if K is None: K = 9\n return K",
        "x * g()",
    ),
    "table that is also filled": (
        "T = {'a': @@}\ndef g(k):\n if k not in T: T[k] = 0\n return T[k]",
        "x * g('a') + g('b')",
    ),
    "appended to and read": ("L = [@@]\ndef g(): L.append(0)", "x * sum(L)"),
    "bound of a chain": ("K = @@", "x * (3 if K > x - 3 > 0 else 2)"),
    "both bounds of a chain": ("K = [@@]", "x * (3 if K[0] > x - 3 > -x else 2)"),
    "by eval": ("K = @@", "x * eval('K')"),
    "in a query": (
        "K = @@\nclass T:\n query = lambda text: sys.modules.get(__name__).K",
        "x * T.query('a < @K')",
    ),
    "by sys.modules": ("def step(x): return x * @@", "getattr(sys.modules[__name__], 'step')(x)"),
    "partial method": ("class C:\n k = functools.partialmethod(lambda _, k: k, @@)", "x * C().k()"),
    "its own add, in a class": (
        "class A:\n def add(self, x): return x * @@\n"
        "class C:\n a = A()\n def m(s, x): return s.a.add(x)",
        "C().m(x)",
    ),
    "its own append": ("class C:\n def append(self, x): return x * @@\nc = C()", "c.append(x)"),
}


@pytest.mark.parametrize(("setup", "body"), CHANGES.values(), ids=CHANGES)
def test_a_change_between_runs_misses_and_going_back_hits(project, setup, body):
    for factor, runs in (2, 1), (2, 0), (3, 1), (2, 0):
        module = project.start(program(setup, body).replace("@@", str(factor)))
        assert module.f(5) == module.f(5) == 5 * factor
        assert project.take_runs() == runs


@pytest.mark.parametrize("name", [name for name in CHANGES if name != "body"])
def test_an_edited_cell_is_seen_in_memory(project, name):
    setup, body = CHANGES[name]
    module = project.start(program(setup, body).replace("@@", "2"))
    assert module.f(5) == 10
    project.edit(module, setup.replace("@@", "3"))
    assert module.f(5) == 15


IN_PLACE = {
    "list": "K[1][0] = 3",
    "item": "K['a'] = 3",
    "array": "K[500] = 3",
    "attribute": "args.lr = 3",
    "instance": "c.k = 3",
    "class data": "C.k = 3",
    "inherited setting": "C.k = 3",
    "method": "C.m = lambda self, x: x * 3",
    "base's method": "C.m = lambda self, x: x * 3",
    "helper": "g.__code__ = (lambda x: x * 3).__code__",
    "helper's default": "g.__defaults__ = (3,)",
    "keyword default": "g.__kwdefaults__['k'][0] = 3",
    "closure": "g.__closure__[0].cell_contents = 3",
    "library's object": "T.template = '3'",
    "table that is also filled": "T['a'] = 3",
}


@pytest.mark.parametrize("name", IN_PLACE)
def test_a_change_in_place_is_seen_in_memory(project, name):
    module = project.start(program(*CHANGES[name]).replace("@@", "2"))
    assert module.f(5) == 10
    project.edit(module, IN_PLACE[name])
    assert module.f(5) == 15


def test_shadowing_a_builtin_is_seen(project):
    module = project.start(program("", "abs(x)"))
    assert module.f(-1) == 1
    module.abs = str
    assert module.f(-1) == "-1"


NO_CHANGES = {
    "other attribute": ("args = argparse.Namespace(lr=2, epochs=@@)", "x * args.lr"),
    "other setting of a class": ("class C:\n lr, epochs = 2, @@", "x * C.lr"),
    "other item": ("K = {'a': 2, 'b': @@}", "x * K['a']"),
    "other function": ("def unused(): return @@", "x * 2"),
    "comment": ("def g(x):\n # @@\n return x * 2", "g(x)"),
    "docstring": ("def g(x):\n '@@'\n class C:\n  '@@'\n return x * 2", "g(x)"),
    "class's docstring": ("class C:\n '@@'\n k = 2", "x * C.k"),
    "logger": ("log = logging.getLogger('a@@')", "log.debug('') or x * 2"),
    "lock": ("L = threading.Lock()\ndef g(x):\n with L: return x * 2", "g(x)"),
    "counter": ("N = @@\ndef g(x):\n global N\n N += 1\n return x * 2", "g(x)"),
    "counter in a dict": ("N = {'n': @@}\ndef g(x):\n N['n'] += 1\n return x * 2", "g(x)"),
    "counter by key": (
        "N = collections.Counter(a=@@)\ndef g(x):\n N[x] += 1\n return x * 2",
        "g(x)",
    ),
    "counter of a class": (
        "class C:\n n = @@\n def m(self, x):\n  C.n += 1\n  return x * 2",
        "C().m(x)",
    ),
    "counter of an instance": (
        "class C:\n def m(self, x):\n  self.n += 1\n  return x * 2\nc = C(); c.n = @@",
        "c.m(x)",
    ),
    "counter in a closure": (
        "def make(n):\n def g(x):\n  nonlocal n\n  n += 1\n  return x * 2\n return g\ng = make(@@)",
        "g(x)",
    ),
    "log by key": ("L = collections.defaultdict(list, a=[@@])", "L[x].append(1) or x * 2"),
    "lazy model": (
        "M = None\ndef g():\n global M\n if M is None: M = [2]\n return M",
        "x * g()[0]",
    ),
    "lazy number": ("M = None\ndef g():\n global M\n if not M: M = 2\n return M", "x * g()"),
    "lazy by or": ("M = None\ndef g():\n global M\n M = M or [2]\n return M", "x * g()[0]"),
    "lazy list": ("M = []\ndef g():\n if not M: M.append(2)\n return M", "x * g()[0]"),
    "large memo": (
        "M = {}\ndef g(x):\n if x not in M: M[x] = x * 2\n return M[x]",
        "[g(x + i * x) for i in range(300)][0]",
    ),
    "name in a message": ("loss = @@\nclass M:\n eval = len", "M.eval('loss') and x * 2"),
    "lazy in a class": (
        "class C:\n m = None\n @classmethod\n def g(cls):\n"
        "  if cls.m is None: cls.m = 2\n  return cls.m",
        "x * C.g()",
    ),
    "memo": ("M = {}\ndef g(x):\n if x not in M: M[x] = x * 2\n return M[x]", "g(x)"),
    "memo by setdefault": ("M = {}", "M.setdefault(x, x * 2)"),
    "memo by KeyError": (
        "M = {}\ndef g(x):\n try: return M[x]\n except KeyError: M[x] = x * 2\n return M[x]",
        "g(x)",
    ),
}


@pytest.mark.parametrize(("setup", "body"), NO_CHANGES.values(), ids=NO_CHANGES)
def test_what_makes_no_difference_hits(project, setup, body):
    module = project.start(program(setup, body).replace("@@", "2"))
    assert [module.f(x) for x in (1, 2, 1, 2)] == [2, 4, 2, 4]
    module = project.start("\n\n" + program(setup, body).replace("@@", "3"))
    assert [module.f(x) for x in (2, 1)] == [4, 2]
    assert project.take_runs() == 2


@pytest.mark.parametrize(
    "body",
    [
        "[i for i in x@ if i@ if i > 1]",
        "[i@ for i in x@ if i == 2@ or i > 5@ and i < 9]",
        "[i@ if i@ else 0@ for i in x@ if i not in (0, 1)]",
    ],
)
def test_line_breaks_among_conditions_make_no_difference(project, body):
    for gap in "", "\n":
        assert project.start(program("", body.replace("@", gap))).f([0, 1, 2]) == [2]
    assert project.take_runs() == 1


def test_the_sense_of_a_condition_counts(project):
    conditions = {"x": 1, "not x": 2, "x is None": 2, "x is not None": 1}
    for condition, result in conditions.items():
        assert project.start(program("", f"1 if {condition} else 2")).f(1) == result


def test_layout_makes_no_difference(project):
    project.start("@memoize(store=STORE)\ndef f(a, b):\n  runs.append(1); return max(a, b)").f(1, 2)
    source = """
        @memoize(store=STORE)
        def f(a: int, b: int) -> int:
            "Larger."
            runs.append(1)

            return max(
                a,  # first
                b,
            )
    """
    assert project.start(source).f(1, b=2) == 2 and project.take_runs() == 1


@pytest.mark.parametrize(
    "body",
    [
        "import helpers_@; return helpers_@.g(x)",
        "import helpers_@ as h; return getattr(h, 'g')(x)",
        "from helpers_@ import g; return g(x)",
    ],
)
def test_an_import_inside_the_function_is_followed(project, monkeypatch, body):
    monkeypatch.syspath_prepend(project.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = "@memoize(store=STORE)\ndef f(x):\n runs.append(x)\n " + body.replace("@", "a")
    for factor, runs in (2, 1), (2, 0), (3, 1):
        (project.folder / "helpers_a.py").write_text(f"K = {factor}\ndef g(x): return x * K")
        assert project.start(source).f(5) == 5 * factor and project.take_runs() == runs
        del sys.modules["helpers_a"]


def test_each_import_under_one_name_is_followed(project, monkeypatch):
    source = """
        @memoize(store=STORE)
        def f(name):
            global g
            if name == "a":
                from first_model import g
            elif name == "b":
                from second_model import g
            else:
                from script_that_exits import g
            return g()
    """
    (project.folder / "script_that_exits.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(project.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for text in source, source.replace("global g", ""):
        for number in 1, 2:
            for name in "first_model", "second_model":
                monkeypatch.setitem(sys.modules, name, None)
            project.start("def g(): return 0", "first_model")
            project.start(f"def g(): return {number}", "second_model")
            assert project.start(text).f("b") == number


def test_a_function_that_is_defined_later_is_found_by_globals(project):
    module = project.start(program("def a(): return 0", "globals()[x]()"))
    module.f("a")
    for number in 1, 2:
        assert project.edit(module, f"def b(): return {number}").f("b") == number


def test_the_command_line_counts_where_the_code_reads_it(project, monkeypatch):
    f = project.start(program("", "sys.argv[1]")).f
    for value in "ab":
        monkeypatch.setattr(sys, "argv", ["script", value])
        assert f(0) == value


def test_a_setting_that_a_librarys_handle_computes_counts(project):
    settings = {"rate": 1, "other": 1}
    members = {"__module__": "logging", "__getattr__": lambda _, name: settings[name]}
    f = project.start(program("", "FLAGS.rate"), FLAGS=type("Flags", (), members)()).f
    assert f(0) == 1
    settings["other"] = 2
    assert f(0) == 1 and project.take_runs() == 1
    settings["rate"] = 2
    assert f(0) == 2


def test_a_value_that_cant_be_read_finds_no_entry_and_raises_nothing(project, caplog):
    class Unreadable:
        pass

    register_type(Unreadable, key=lambda _: 1 // 0)
    deep = functools.reduce(lambda inner, _: [inner], range(2000), [])
    module = project.start(program("K = None", "K is None"))
    assert module.f(0)
    for module.K in deep, Unreadable():
        assert not module.f(0)
    assert "was not stored" in caplog.text


def test_a_librarys_version_counts(project):
    packages = project.folder / "site-packages"
    (packages / "some_tool-1.dist-info").mkdir(parents=True)
    (packages / "tool.py").write_text("")
    (packages / "some_tool-1.dist-info/RECORD").write_text("tool.py,,\n")
    source = f"""
        sys.path.append({str(packages)!r})
        @memoize(store=STORE)
        def f():
            import tool
            ran()
        f()
    """
    for version, runs in ("1", 1), ("1", 1), ("2", 2):
        metadata = f"Name: some-tool\nVersion: {version}\n"
        (packages / "some_tool-1.dist-info/METADATA").write_text(metadata)
        project.run(source)
        assert project.runs_in_processes == runs


def test_a_librarys_lambdas_are_told_apart(project):
    first, second = eval("lambda: 1, lambda: 2", {"__name__": "string"})
    call = memoize(store=project.store)(lambda function: function())
    assert [call(first), call(second)] == [1, 2]
    assert [memoize(store=project.store)(it)() for it in (first, second)] == [1, 2]


def test_ignore_names_globals_and_their_attributes(project):
    source = """
        import types
        LEVEL, args = @@, types.SimpleNamespace(k=2, verbose=@@)
        def g(options): return options.k
        @memoize(store=STORE, ignore=["LEVEL", "args.verbose", "log"])
        def f(x, log=[@@]):
            runs.append(LEVEL)
            return x * g(args)
    """
    assert [project.start(source.replace("@@", it)).f(1) for it in "12"] == [2, 2]
    assert project.take_runs() == 1


@pytest.mark.parametrize("has_store", [False, True])
def test_ignoring_part_of_self_is_refused_where_the_instance_has_another_name(tmp_path, has_store):
    class Model:
        def predict(this, x): ...

    with pytest.raises(InvalidArgumentError, match="parameters are: this, x"):
        memoize(store=tmp_path if has_store else None, ignore="self._m")(Model.predict)


@pytest.mark.parametrize("read", ["self._m", "helper()"])
def test_ignore_names_part_of_a_self_in_a_closure(project, read):
    source = f"""
        class Model:
            def predict(self, x):
                def helper(): return self._m
                @memoize(store=STORE, ignore="self._m")
                def f(x):
                    runs.append({read})
                    return x
                return f(x)
        model = Model()
        model._m = @@
    """
    assert [project.start(source.replace("@@", it)).model.predict(3) for it in "12"] == [3, 3]
    assert project.take_runs() == 1


def test_version_replaces_the_tracking_of_code_but_not_of_defaults_and_closures(project):
    source = """
        def make(k):
            @memoize(store=STORE, version={version!r})
            def f(x, n={default}): return x * k * n * {factor}
            return f
    """

    def result(version="a", default=1, factor=1, k=1):
        return project.start(source.format(**locals())).make(k)(1)

    assert [result(), result(factor=2), result(default=3), result(k=4)] == [1, 1, 3, 4]
    assert result(version="b", factor=2) == 2


def test_under_version_a_lambda_needs_a_name_and_tells_lambda_arguments_apart(project):
    with pytest.raises(InvalidArgumentError, match="name="):
        memoize(store=project.store, version=1)(lambda g: g())
    call = memoize(store=project.store, version=1, name="call")(lambda g: g())
    assert [call(lambda: 1), call(lambda: 2), *(call(lambda k=k: k) for k in (3, 4))] == [
        1,
        2,
        3,
        4,
    ]


def test_a_name_lets_a_function_move(project):
    source = "@memoize(store=STORE, name='../../x')\ndef NAME(x): return runs.append(x)"
    project.start(source.replace("NAME", "f")).f(1)
    project.start(source.replace("NAME", "g"), name="another_module").g(1)
    del sys.modules["another_module"]
    assert project.take_runs() == 1 and sorted(
        it.name for it in project.folder.parent.iterdir()
    ) == ["store", "work"]


def test_a_draw_from_a_global_generator_is_not_stored(project, caplog):
    module = project.start(program("rng = np.random.default_rng(0)", "rng.random()"))
    assert module.f(1) != module.f(1) and Store(project.store).stats().entries == 0
    assert ["random generator" in it.message for it in caplog.records] == [True]


def test_a_global_that_is_replaced_during_the_call_prevents_storing(project):
    module = project.start(program("K = 2", "hook() or x * K"), hook=None)
    module.hook = lambda: setattr(module, "K", 3)
    module.hook = type(
        "Hook", (), {"__call__": staticmethod(module.hook), "__module__": "logging"}
    )()
    assert module.f(1) == 3
    module.K = 2
    assert not module.f.explain(1).hit


NESTED = """
    K = 2
    @memoize{options}
    def inner(x):
        runs.append(x)
        return x * K * int(open("factor").read())
    @memoize(store=STORE)
    def outer(x):
        return inner(x)
"""


@pytest.mark.parametrize("options", ["", "(store=STORE)", "(ttl=1000)"])
@pytest.mark.parametrize("is_warm", [False, True])
def test_a_call_depends_on_what_the_memoized_calls_in_it_do(project, options, is_warm):
    (project.folder / "factor").write_text("1")
    module = project.start(NESTED.format(options=options))
    if is_warm:
        module.inner(1)
    module.K = 3
    assert module.outer(1) == 3
    module.outer.cache_clear()
    project.take_runs()
    assert module.outer(1) == 3 and project.take_runs() == 0  # The inner one hits.
    (project.folder / "factor").write_text("5")
    assert module.outer(1) == 15
    (project.folder / "factor").write_text("7")
    assert project.start(NESTED.format(options=options).replace("K = 2", "K = 3")).outer(1) == 21


def test_a_memoized_function_that_is_found_by_a_computed_name_counts(project):
    source = """
        @memoize
        def inner(): return @@
        @memoize(store=STORE)
        def outer():
            runs.append(1)
            return getattr(__import__(__name__), "in" + "ner")()
    """
    assert [project.start(source.replace("@@", it)).outer() for it in "112"] == [1, 1, 2]
    assert project.take_runs() == 2


def test_recursion_inside_a_stored_call_stays_linear(project):
    source = """
        seen = []
        @memoize
        def fib(n):
            runs.append(n)
            seen.append(len(seen))
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        @memoize(store=STORE)
        def outer(n): return fib(n)
    """
    assert project.start(source).outer(80) == 23416728348467685 and project.take_runs() == 81


def test_explain_names_what_changed_and_what_is_left_out(project):
    module = project.start(program("K = 2\nlog = logging.getLogger()", "log.debug('') or x * K"))
    assert "never seen" in str(module.f.explain(1))
    module.f(1)
    assert module.f.explain(1).hit and "argument 'x'" in str(module.f.explain(2))
    module.K = 3
    verdict, tracked, left_out = str(module.f.explain(1)).splitlines()
    assert verdict.endswith("a change in value K") and "value K" in tracked
    assert "log (a handle" in left_out and "runs (only written to)" in left_out
    assert project.take_runs() == 1


def test_a_replaced_global_is_freed(project):
    source = textwrap.dedent("import weakref\nK = np.ones(10)\nwas = weakref.ref(K)")
    module = project.start(program(source, "K.sum()"))
    module.f(1)
    module.K = None
    assert module.was() is None
