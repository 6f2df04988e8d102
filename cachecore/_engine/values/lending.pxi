# Each caller's copy of a stored result. What is to be copied is worked out once, as a tree of
# Recipes, so that a hit asks no questions.

cdef enum:
    DEEPEST_RECIPE = 32


@cython.final
@cython.internal
cdef class BuiltInRecipe(Recipe):
    # For a plain dict, list, set or tuple.
    cdef tuple places   # The keys or positions of the members that are copied too.
    cdef tuple recipes  # Theirs.

    cdef object make(self, object instance):
        cdef Py_ssize_t i
        if type(self.value) is dict:
            twin = PyDict_Copy(self.value)
        else:
            twin = set(self.value) if type(self.value) is set else list(self.value)
        if pf_likely(self.is_quick):
            return twin
        for i in range(len(self.places)):
            twin[self.places[i]] = (<Recipe>self.recipes[i]).make(instance)
        return tuple(<list>twin) if type(self.value) is tuple else twin


@cython.final
@cython.internal
cdef class RecordRecipe(Recipe):
    # For a record that is nothing but a `__dict__`.
    cdef Recipe attributes

    cdef object make(self, object instance):
        twin = object.__new__(type(self.value))
        PyObject_GenericSetAttr(twin, "__dict__", self.attributes.make(instance))
        return twin


@cython.final
@cython.internal
cdef class HolderRecipe(Recipe):
    # For any other container or record.
    cdef list recipes
    cdef bint freezes  # An array of objects stays read-only.

    cdef object make(self, object instance):
        cdef Recipe part
        cdef dict twins = {id(part.value): part.make(instance) for part in self.recipes}
        is_fixed = isinstance(self.value, (tuple, frozenset))
        twin = immutable_twin(self.value, twins) if is_fixed else empty_twin(self.value)
        if is_object_array(twin):
            fill_object_array(twin, self.value, twins, self.freezes)
        elif twin is not self.value:
            fill_twin(twin, self.value, twins)
        return twin


@cython.final
@cython.internal
cdef class LeafRecipe(Recipe):
    cdef object copier  # None for a NumPy array.

    cdef object make(self, object instance):
        return array_copy(self.value) if self.copier is None else self.copier(self.value)


@cython.final
@cython.internal
cdef class GraphRecipe(Recipe):
    # For a result that holds something twice, or is nested deeply. It is explored on each hit.
    cdef Copying copying

    cdef object make(self, object instance):
        cdef Structure structure = structure_to_lend(self.value, instance, self.copying)
        cdef set frozen = set()
        if self.copying == SAFE:
            frozen = {id(value) for value in structure.values.values() if is_object_array(value)}
        replaced = writable_values(structure, self.copying == WRITABLE)
        return twin_of(self.value, make_twins(structure, replaced, frozen))


cdef Structure structure_to_lend(object stored, object instance, Copying copying):
    cdef Structure structure = new_structure(instance)
    if copying == SAFE:
        structure.distrusted, structure.needs_frozen, structure.keeps_read_only = {}, True, True
    return structure.start(stored, COPIED)


cdef BuiltInRecipe built_in_recipe(object value, tuple places, tuple recipes):
    cdef BuiltInRecipe recipe = BuiltInRecipe.__new__(BuiltInRecipe)
    recipe.value, recipe.places, recipe.recipes = value, places, recipes
    recipe.is_quick = not places
    return recipe


@cython.final
@cython.internal
cdef class Planner:
    cdef Structure structure
    cdef Copying copying
    cdef set changed   # The ids of all that each caller gets anew.
    cdef dict copiers  # By id, for those that a rule copies.

    cdef Recipe recipe_for(self, object value, int depth):
        # None if the value is not the top of a tree.
        cdef LeafRecipe leaf
        if depth > DEEPEST_RECIPE or len(<list>self.structure.holders[id(value)]) > (depth > 0):
            return None
        if id(value) in self.structure.closed:
            leaf = LeafRecipe.__new__(LeafRecipe)
            leaf.value, leaf.copier = value, self.copiers.get(id(value))
            return leaf
        kind = type(value)
        if kind is dict or kind is list or kind is tuple or kind is set:
            return self.recipe_for_built_in(value, depth)
        if has_only_a_dict(value):
            return self.recipe_for_record(value, depth)
        cdef HolderRecipe holder = HolderRecipe.__new__(HolderRecipe)
        holder.value, holder.freezes = value, self.copying == SAFE
        holder.recipes = [
            self.recipe_for(member, depth + 1) for member in members_of(value, COPIED)
            if self.is_changed(member)
        ]
        return None if None in holder.recipes else holder

    cdef Recipe recipe_for_built_in(self, object value, int depth):
        cdef list places = [], recipes = []
        if type(value) is not set:  # A set's members and a dict's keys are never replaced.
            for place, member in value.items() if type(value) is dict else enumerate(value):
                if self.is_changed(member):
                    places.append(place)
                    recipes.append(self.recipe_for(member, depth + 1))
        return None if None in recipes else built_in_recipe(value, tuple(places), tuple(recipes))

    cdef Recipe recipe_for_record(self, object value, int depth):
        cdef RecordRecipe record = RecordRecipe.__new__(RecordRecipe)
        record.value = value
        record.attributes = self.recipe_for_built_in(attributes_of(value), depth)
        if record.attributes is None:
            return None
        record.is_quick = record.attributes.is_quick
        return record

    cdef inline bint is_changed(self, object member) except -1:
        return not is_atom(member) and id(member) in self.changed


cdef bint has_only_a_dict(object value) except -1:
    return (
        rules_of(value).fields is not None and compiled_base(type(value)) is object
        and type(state_of(value)) is dict and not says_how_to_copy(type(value))
    )


cdef Recipe plan_copies(object stored, object instance, Copying copying):
    # None if callers can share all of it.
    cdef Planner planner = Planner.__new__(Planner)
    cdef Structure structure = structure_to_lend(stored, instance, copying)
    cdef list lent = []
    planner.structure, planner.copying, planner.copiers = structure, copying, {}
    for identity in writable_values(structure, copying == WRITABLE):
        value = structure.values[identity]
        rules = rules_of(value)
        if rules.copy is not None:
            planner.copiers[identity] = rules.copy
            if copying == SAFE and rules.lender is not None:
                planner.copiers[identity] = rules.lender(value)
        if rules.copy is None or planner.copiers[identity] is not None:
            lent.append(identity)
    if not lent:
        return None
    planner.changed = structure.with_holders(lent)
    cdef Recipe recipe = planner.recipe_for(stored, 0)
    if recipe is None:
        recipe = GraphRecipe.__new__(GraphRecipe)
        recipe.value, (<GraphRecipe>recipe).copying = stored, copying
    return recipe
