# What every stage is made of: its recipe, the base class and the call of a user's function.

cdef enum:
    # Opening, pulling and freeing recurse once for each stage, on stacks as small as 512 KiB.
    MAX_DEPTH = 1000

cdef object END = object()
cdef object PENDING = object()  # from a read that does not wait: nothing yet


cdef class Recipe:
    """One stage of a pipeline: its class, its checked options and the recipes that feed it."""

    cdef readonly type _kind
    cdef readonly tuple _inputs
    cdef readonly tuple _options
    cdef object count
    cdef int depth

    @property
    def _cardinality(self):
        return checked_recipe(self).count

    @classmethod
    def _make(cls, type kind not None, tuple inputs not None, tuple options not None, cardinality):
        cdef Recipe recipe = Recipe.__new__(cls)
        cdef Recipe source
        cdef bint flattened
        if not issubclass(kind, Stage):
            raise TypeError(f"{kind.__name__} is not a stage")
        for item in inputs:
            source = checked_recipe(item)
            flattened = kind is ConcatenateStage and source._kind is kind
            recipe.depth = max(recipe.depth, source.depth + (not flattened))
        check_depth(recipe.depth)
        recipe._kind = kind
        recipe._inputs = inputs
        recipe._options = options
        recipe.count = cardinality
        return recipe


cdef Recipe checked_recipe(candidate):
    if not isinstance(candidate, Recipe) or (<Recipe>candidate)._kind is None:
        raise TypeError("a Dataset must come from a source such as Dataset.from_iterable")
    return candidate


cdef int check_depth(int depth) except -1:
    if depth > MAX_DEPTH:
        raise InvalidArgumentError(f"a pipeline may be at most {<int>MAX_DEPTH} stages deep")
    return 0


@cython.trashcan(True)
cdef class Stage:
    """The base of all stages, and by itself one that has ended."""

    cdef Scope scope
    cdef Stage input  # replaced by ENDED as soon as it is of no more use, which frees it
    cdef int depth
    cdef unsigned int turns

    cdef int start(self, Recipe recipe) except -1:
        # Takes the options and opens the inputs. Calls no function of the pipeline.
        return 0

    cdef object pull(self):
        return END

    cdef int release(self) except -1:
        # Ends the sources and threads that feed this stage, which is not pulled again. Dropping it
        # would too, but without the GIL only the thread that made an object may free it.
        self.finish()
        return 0

    @cython.final
    cdef Stage open(self, recipe):
        return open_stage(recipe, self.scope, self.depth + 1)

    @cython.final
    cdef object finish(self):
        cdef Stage source = self.input
        if source is not None and source is not ENDED:
            self.input = ENDED
            source.release()
        return END

    @cython.final
    cdef inline int keep_going(self) except -1:
        # For every loop that may run long: it might call no Python code for ever.
        if self.scope.stopped:
            raise Stopped
        self.turns += 1
        if self.turns % 1024 == 0:
            yield_to_interpreter()
        return 0


cdef Stage ENDED = Stage()


cdef Stage new_stage(type kind, Scope scope, int depth):
    cdef Stage stage = kind()
    stage.scope = scope
    stage.depth = depth
    stage.input = ENDED
    return stage


cdef Stage open_stage(candidate, Scope scope, int depth):
    cdef Recipe recipe = checked_recipe(candidate)
    check_depth(depth + recipe.depth)
    cdef Stage stage = new_stage(recipe._kind, scope, depth)
    stage.start(recipe)
    return stage


@cython.internal
cdef class Call:
    """A user's function, bound to a scope. Any thread may call it."""

    cdef Scope scope
    cdef object function
    cdef object bound

    def __cinit__(self, function, Scope scope):
        self.scope = scope
        if not isinstance(function, CapturedFunction):
            function = CapturedFunction(function)
        self.function = function
        self.bound = function._bind(scope.context, scope.cancellation)

    @cython.final
    cdef inline object run(self, PyObject** args, size_t count, bint may_end):
        if self.scope.stopped:
            raise Stopped
        # Entering a `try` costs a good part of a call, so only a failure does.
        cdef PyObject* result = PyObject_Vectorcall(self.bound, args, count, NULL)
        return result_of(result) if result != NULL else after_failure(may_end)

    @cython.final
    cdef inline object on_element(self, element, bint may_end=False):
        # With `may_end`, here and below, an OutOfRangeError gives END.
        cdef PyObject* args[2]
        if type(element) is tuple:
            return self.run(tuple_items(element), len(<tuple>element), may_end)
        args[1] = <PyObject*>element
        return self.run(&args[1], 1 | PY_VECTORCALL_ARGUMENTS_OFFSET, may_end)

    @cython.final
    cdef object on_pair(self, first, second, bint may_end=False):
        cdef PyObject* args[3]
        args[1] = <PyObject*>first
        args[2] = <PyObject*>second
        return self.run(&args[1], 2 | PY_VECTORCALL_ARGUMENTS_OFFSET, may_end)

    cdef object transform(self, element):
        # One step of a map.
        return self.on_element(element, True)


cdef object after_failure(bint may_end):
    try:
        result_of(NULL)
    except StopIteration as error:
        raise RuntimeError("a function of the pipeline raised StopIteration") from error
    except OutOfRangeError:
        if not may_end:
            raise
    return END
