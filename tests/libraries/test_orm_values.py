import pytest
from library_support import numbered, weight_of

from cachecore import memoize

sa = pytest.importorskip("sqlalchemy")
orm = pytest.importorskip("sqlalchemy.orm")


@pytest.fixture(params=[(), (orm.MappedAsDataclass,)], ids=["plain", "dataclass"])
def database(request):
    class Base(*request.param, orm.DeclarativeBase):
        pass

    class Team(Base):
        __tablename__ = "team"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        name: orm.Mapped[str]

    class User(Base):
        __tablename__ = "user"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        plan: orm.Mapped[str]
        team_id: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey("team.id"))
        team: orm.Mapped[Team] = orm.relationship()

    engine = sa.create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add(User(id=1, plan="free", team_id=1, team=Team(id=1, name="a")))
        session.commit()
        yield session, User, Team
    engine.dispose()


@pytest.mark.parametrize("copy", [None, True, False])
def test_a_write_to_a_returned_argument_reaches_the_database(database, copy):
    session, User, _ = database
    oldest = memoize(copy=copy)(lambda users: {"user": min(users, key=lambda user: user.id)})
    for plan in "pro", "free", "pro":
        oldest(session.scalars(sa.select(User)).all())["user"].plan = plan
        session.commit()
        assert session.scalar(sa.text("select plan from user")) == plan
    assert oldest.stats().entries == 0


def test_a_changed_or_expired_row_gives_its_new_result(database):
    session, User, _ = database
    user, plan_of = session.get(User, 1), memoize(lambda user: user.plan)
    for plan in "pro", "team":
        session.execute(sa.update(User).values(plan=plan))
        session.commit()
        assert [plan_of(user) for _ in range(3)] == [plan] * 3
    assert plan_of.stats().hits == 2


def test_relationships_are_not_followed(database):
    session, User, Team = database
    user, cached = session.get(User, 1), numbered()
    assert (user.team.name, cached(user)) == ("a", 0)
    user.team.name = "b"
    assert cached(user) == 0
    user.team = Team(id=2, name="b")
    assert cached(user) == 1


def test_a_row_or_an_object_does_not_weigh_as_much_as_its_schema(database):
    session, User, _ = database
    for result in session.execute(sa.select(User.id, User.plan)).one(), session.get(User, 1):
        assert 300 < weight_of(result, None) < 2000


@pytest.mark.parametrize("copy", [None, True])
def test_a_write_to_a_returned_collection_reaches_the_database(copy):
    mutable = pytest.importorskip("sqlalchemy.ext.mutable")

    class Base(orm.DeclarativeBase):
        pass

    class Node(Base):
        __tablename__ = "node"
        id = orm.mapped_column(sa.Integer, primary_key=True)
        parent = orm.mapped_column(sa.ForeignKey("node.id"))
        options = orm.mapped_column(mutable.MutableDict.as_mutable(sa.JSON))
        children = orm.relationship("Node")

    engine = sa.create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add(root := Node(id=1, options={}))
        part = memoize(copy=copy)(lambda name: getattr(root, name))
        for number in 2, 3:
            part("children").append(Node(id=number))
            part("options")[f"n{number}"] = number
            session.commit()
        assert (len(root.children), root.options) == (2, {"n2": 2, "n3": 3})
    engine.dispose()
