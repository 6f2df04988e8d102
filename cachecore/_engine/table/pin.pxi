# A pin keeps an entry alive outside the lock. Counting pins in the entry would make all readers of
# one key write the same line, so a reader puts the entry in a free slot of its own stripe instead.
# A writer that unlinks an entry turns the slots that name it into counts, and tags them.
#
# A pin is the address of a slot, or, when the slots are full, the tagged address of the entry.

cdef inline void* tagged(const void* address) noexcept nogil:
    return <void*>(<size_t>address | 1)


cdef inline bint is_tagged(const void* word) noexcept nogil:
    return <size_t>word & 1


cdef inline Entry* untagged(const void* word) noexcept nogil:
    return <Entry*>(<size_t>word & ~<size_t>1)


cdef inline void* pin_by_count(Entry* entry) noexcept nogil:
    # The caller has a lock or a hold.
    pf_add32(&entry.pins, 1)
    return tagged(entry)


cdef inline void** take_slot_locked(Stripe* stripe, void* pinned) noexcept nogil:
    # NULL if none is free.
    cdef int i
    for i in range(PIN_SLOTS):
        if pf_load(&stripe.slots[i]) == NULL:
            pf_store(&stripe.slots[i], pinned)
            return &stripe.slots[i]
    return NULL


cdef inline void* pin_locked(Stripe* stripe, Entry* entry) noexcept nogil:
    cdef void* slot = take_slot_locked(stripe, entry)
    return slot if pf_likely(slot != NULL) else pin_by_count(entry)


cdef inline Entry* pinned_entry(const void* pin) noexcept nogil:
    return untagged(pin if is_tagged(pin) else pf_load(<void**>pin))


cdef inline Entry* drop_pin(void* pin) noexcept nogil:
    # Takes no lock. Returns the entry if that was its last pin.
    cdef void* word = pin if is_tagged(pin) else pf_exchange(<void**>pin, NULL)
    if pf_likely(not is_tagged(word)) or pf_add32(&untagged(word).pins, -1) > 0:
        return NULL
    return untagged(word)


cdef inline bint unpin(Table* table, void* pin) noexcept nogil:
    # Returns whether the entry now waits for a writer to dispose it.
    cdef Entry* entry = drop_pin(pin)
    while entry != NULL:
        entry.next_unlinked = <Entry*>pf_load(<void**>&table.released)
        if pf_cas(<void**>&table.released, entry.next_unlinked, entry):
            return True
    return False


cdef inline void count_slot_pins(Stripe* stripe, void* pinned,
                                 void (*count)(void*, int) noexcept nogil) noexcept nogil:
    # In this stripe and those after it. No reader can find what is pinned any more.
    cdef int i
    while stripe != NULL:
        for i in range(PIN_SLOTS):
            if pf_load(&stripe.slots[i]) == pinned:
                count(pinned, 1)  # First: the slot's owner may release it at any moment.
                if not pf_cas(&stripe.slots[i], pinned, tagged(pinned)):
                    count(pinned, -1)
        stripe = stripe.next


cdef void add_pins(void* entry, int change) noexcept nogil:
    pf_add32(&(<Entry*>entry).pins, change)


cdef inline bint drop_link_pin(Entry* entry) noexcept nogil:
    # Drops the pin that a retired entry had for being linked, and returns whether it was the last.
    # Nobody can add one any more.
    return pf_load32(&entry.pins) == 1 or pf_add32(&entry.pins, -1) == 0


cdef inline void unpin_locked(Table* table, Entry* entry) noexcept nogil:
    if table.is_native:
        push_native(&table.garbage, entry)
    elif drop_link_pin(entry):
        discard_locked(table, entry)


cdef inline void discard_locked(Table* table, Entry* entry) noexcept nogil:
    list_remove(&entry.link)
    push_unlinked(&table.garbage, entry)


cdef void collect_released_locked(Table* table) noexcept nogil:
    cdef Entry* entry = <Entry*>pf_exchange(<void**>&table.released, NULL)
    cdef Entry* following
    while entry != NULL:
        following = entry.next_unlinked
        discard_locked(table, entry)
        entry = following
