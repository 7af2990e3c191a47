from irtest.fuzz.causes import MOST_RELATED, Causes
from irtest.fuzz.ledger import Sequence
from irtest.fuzz.outcomes import SELF_CONTAINED, Cause


def wrong(ops, code=(), pattern=""):
    return Cause("wrong", frozenset(ops.split()), pattern, frozenset(code))


def count_findings(*failures, routine=()):
    causes = Causes(routine=frozenset(routine))
    for at, cause in enumerate(failures):
        causes.known.append((causes.finding_for(cause) or str(at), cause))
    return len({name for name, _ in causes.known})


def test_two_rewrites_of_one_op_are_two_faults():
    assert count_findings(wrong("add", [1, 2]), wrong("add", [1, 3]), routine=[1]) == 2


def test_code_that_also_runs_without_a_rewrite_tells_nothing_apart():
    assert count_findings(wrong("add", [1, 2]), wrong("add", [1, 3]), routine=[2, 3]) == 1


def test_one_rewrite_of_many_ops_gives_few_findings():
    assert count_findings(*(wrong(op, [7]) for op in "abcdefgh")) == MOST_RELATED
    assert count_findings(*(wrong(op, pattern="twins") for op in "abcdefgh")) == MOST_RELATED
    branchless = (wrong(op, [1, SELF_CONTAINED]) for op in "abcdefgh")
    assert count_findings(*branchless, routine=[1]) == MOST_RELATED


def test_the_faults_of_a_native_pass_are_told_apart_by_their_ops():
    assert count_findings(*(wrong(f"pad {op}") for op in "abcdefgh")) == 8


def test_a_failure_that_never_ran_the_known_rewrite_is_no_suspected_duplicate():
    causes = Causes([("001", wrong("add", [2]))])
    assert causes.suspect_for(wrong("add conv", [2, 9])) == "001"
    assert causes.suspect_for(wrong("add conv", [3, 9])) is None


def test_features_that_make_the_pass_fire_are_favoured_in_every_other_case():
    sequence = Sequence()
    for index in range(64):
        sequence.count(["relu", "pool"] if index % 8 == 0 else ["relu"], fired=index % 8 == 0)
    assert list(sequence.favour(sequence.lesson_for(65))) == ["pool"]
    assert sequence.favour(sequence.lesson_for(66)) == {}
    assert sequence.is_ready_for(255) and not sequence.is_ready_for(256)
