# Going on from a state whose readers were not where their consumer was.
#
# A threaded stage saves its input as it was some outcomes earlier, or later, together with the
# outcomes in between, or both. Each is a wrapper around the input's state and says nothing of
# threads, so a stage with more of them, or with none, can load it.


@cython.final
@cython.internal
cdef class SkippingReader(Reader):
    """Leaves out the next `count` outcomes, which were delivered, but for those still owed."""

    cdef uint64_t count
    cdef list owed  # the values that `count` has at those, in rising order

    cdef object pull(self):
        while self.count:
            self.check_interrupts()
            if self.owed and self.owed[-1] == self.count:
                return self.pull_owed()
            try:
                has_ended = self.input.next() is END
            except Exception:
                has_ended = False
            if has_ended:
                raise ended_early(self.stage)
            self.count -= 1
        return self.input.next()

    cdef object pull_owed(self):
        cdef uint64_t before = self.input.position
        try:
            return self.input.next()
        finally:
            if self.input.position != before:  # Otherwise it was interrupted.
                self.owed.pop()
                self.count -= 1

    cdef Saved save(self, bint brief):
        return skipping(self.input.save(brief), self.count, self.owed.copy())


cdef object ended_early(StageBase stage):
    message = f"{stage.label} has fewer elements than when the state was saved"
    return as_ending_pass(InvalidArgumentError(message))


cdef Saved skipping(Saved source, uint64_t count, list owed):
    if source is None or count == 0:
        return source
    position = source.position + count - len(owed)
    return new_saved(source.stage, position, [source], {"skip": count, "owed": owed}, True)


@cython.final
@cython.internal
cdef class HoldingReader(Reader):
    """Gives some outcomes that were read before, and then its input's."""

    # The next one is last. Each is whether it failed, the value, and what a ledger saved after it.
    # With None for the first, it is no outcome and has only the third.
    cdef list held

    cdef object pull(self):
        while self.held:
            failed, value, variables = self.held[-1]
            if variables is not None:
                pairs = zip(self.stage.variables(), variables)
                self.ledger.catch_up({key: each for key, each in pairs if each is not None})
                if named := variables[len(self.stage.variables()):]:
                    self.ledger.catch_up_by_name(named)
            self.held.pop()  # only now, since Ctrl-C may come in the lines above
            if failed and halts(value):  # States of version 1 have these in an element's place.
                raise DataLossError(f"the element was lost before the state was saved: {value!r}")
            if failed:
                raise value
            if failed is not None:
                return value
        return self.input.next()

    cdef Saved save(self, bint brief):
        if brief and self.held:
            raise _HoldsValues
        return holding(self.stage, self.position, self.held[::-1], self.input.save(brief))


cdef Saved holding(StageBase stage, uint64_t position, list outcomes, Saved source):
    if not outcomes:
        return source
    if stage.reader_class is MapAndBatchReader:
        outcomes = [[failed, unstored_element(value), rest] for failed, value, rest in outcomes]
    return new_saved(stage, position, [source], {"held": outcomes}, False)


cdef Reader put_back(Reader source, element, bint failed=False):
    # The source, about to give its last element again. For whoever is interrupted with it in hand.
    cdef HoldingReader reader = source if type(source) is HoldingReader else None
    if reader is None:
        reader = source.helper(HoldingReader)
        reader.input, reader.held, reader.position = source, [], source.position
    reader.held.append((failed, element, None))
    reader.position -= 1
    return reader


cdef bint is_of_elements(Saved saved) except -1:
    # Otherwise what is to be skipped can be skipped as indices, and need not be fetched.
    while saved is not None and saved.fields and "skip" in saved.fields:
        saved = saved.inputs[0]
    fields = () if saved is None else saved.fields or ()
    return "held" in fields or "indices" in fields


cdef uint64_t end_of_owed(Saved saved) except? 0:
    # From which position on a restored reader's outcomes have their original positions again.
    cdef Saved wrapper = saved
    cdef uint64_t owed = 0
    while wrapper is not None and "skip" in wrapper.fields:
        owed += len(wrapper.fields["owed"])
        wrapper = wrapper.inputs[0]
    return saved.position + owed if owed else 0


cdef Reader resume(Reader reader, Saved saved, list later):
    # Restores a reader that has just been opened, and returns what to read in its place. Opening
    # counts passes, so ledgers are restored at the end, from what this adds to `later`.
    if saved is None:
        reader.release()
        return ENDED
    try:
        return restored(reader, saved, later)
    except Exception as error:
        blame_state(error, reader.stage)
        raise


cdef int blame_state(error, StageBase stage) except -1:
    # A checksum finds what an accident did, but a state that was edited may have a new one. Its
    # readers then trip over it. An error from one of the user's functions has a note.
    if isinstance(error, (TypeError, ValueError, LookupError, AttributeError, OverflowError)):
        if not isinstance(error, OpError) and not notes_of(error):
            raise damaged(stage.label) from error
    return 0


cdef Reader restored(Reader reader, Saved saved, list later):
    cdef Reader wrapper
    if saved.variables is not None:
        later.append((reader.ledger, reader.stage, saved.variables))
        saved.variables = None
    if "held" in saved.fields:
        wrapper = reader.helper(HoldingReader)
        (<HoldingReader>wrapper).held = saved.fields["held"][::-1]
    elif "skip" in saved.fields and (not is_fetching(reader) or is_of_elements(saved)):
        wrapper = reader.helper(SkippingReader)
        (<SkippingReader>wrapper).count = saved.fields["skip"]
        (<SkippingReader>wrapper).owed = saved.fields["owed"]
    else:
        reader.position = saved.position
        reader.restore(saved, later)
        return reader
    wrapper.position = saved.position
    wrapper.input = resume(reader, saved.inputs[0], later)
    return wrapper


cdef list resume_all(list readers, Saved saved, list later):
    return [resume(each, state, later) for each, state in zip(readers, saved.inputs, strict=True)]


cdef Saved with_ledger(Saved saved, SeedLedger ledger, StageBase stage):
    # The state of the readers of `stage`, which is new, together with that of their Variables.
    if saved is None or not stage.has_variables:
        return saved
    saved = new_saved(stage, saved.position, [saved], NO_SKIP, True)
    saved.variables = ledger.save(stage)
    return saved
