# The base class of readers, and opening one for a stage.

cdef object END = object()
cdef object PENDING = object()  # from a read that does not wait: nothing yet


@cython.trashcan(True)
cdef class Reader:
    """One pass over one stage. By itself, a pass that has ended."""

    cdef Scope scope
    cdef Reader input  # replaced by ENDED as soon as it is of no more use, which frees it
    cdef int depth
    cdef unsigned int loops

    cdef int start(self, StageBase stage) except -1:
        # Takes the stage's keywords and opens the inputs. Calls no function of the pipeline.
        return 0

    cdef object pull(self):
        return END

    cdef int release(self) except -1:
        # Ends the sources and threads that feed this reader, which is not pulled again. Dropping
        # it would too, but without the GIL only the thread that made an object may free it.
        self.finish()
        return 0

    @cython.final
    cdef Reader open(self, StageBase stage):
        return open_reader(stage, self.scope, self.depth + 1)

    @cython.final
    cdef object finish(self):
        cdef Reader source = self.input
        if source is not None and source is not ENDED:
            self.input = ENDED
            source.release()
        return END

    @cython.final
    cdef inline int check_interrupts(self) except -1:
        # For every loop that may run long: it might call no Python code for ever.
        if self.scope.stopped:
            raise Stopped
        self.loops += 1
        if self.loops % 1024 == 0:
            yield_to_interpreter()
        return 0


cdef Reader ENDED = Reader()


cdef Reader new_reader(type kind, Scope scope, int depth):
    cdef Reader reader = kind.__new__(kind)
    reader.scope = scope
    reader.depth = depth
    reader.input = ENDED
    return reader


cdef Reader open_reader(StageBase stage, Scope scope, int depth):
    check_depth(depth + stage.depth)
    cdef Reader reader = new_reader(stage.reader_class, scope, depth)
    reader.start(stage)
    return reader
