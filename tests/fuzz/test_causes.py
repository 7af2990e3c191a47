from random import Random

from irtest import parse
from irtest.fuzz.campaign.state import Sequence
from irtest.fuzz.campaign.tasks import Job
from irtest.fuzz.campaign.triage import Triage
from irtest.fuzz.models import packed
from irtest.fuzz.outcomes import SELF_CONTAINED, Cause, Failure
from irtest.fuzz.reduction.causes import MOST_RELATED, Causes, cause_of
from irtest.fuzz.targets import Target


def wrong(ops, code=(), pattern=""):
    return Cause("wrong", frozenset(ops.split()), pattern, frozenset(code))


def count_findings(*failures, baseline_coverage=()):
    causes = Causes(baseline_coverage=frozenset(baseline_coverage))
    for at, cause in enumerate(failures):
        causes.known.append((causes.finding_for(cause) or str(at), cause))
    return len({name for name, _ in causes.known})


def test_two_rewrites_of_one_op_are_two_faults():
    assert count_findings(wrong("add", [1, 2]), wrong("add", [1, 3]), baseline_coverage=[1]) == 2


def test_code_that_also_runs_without_a_rewrite_tells_nothing_apart():
    assert count_findings(wrong("add", [1, 2]), wrong("add", [1, 3]), baseline_coverage=[2, 3]) == 1


def test_dropping_a_tiny_addend_is_another_fault_than_dropping_a_zero():
    def dropping(addend):
        a, b = (parse(f"def main(x: f32[2]):\n    return {y}") for y in (f"add(x, {addend})", "x"))
        return cause_of(a, Failure("different", "", result=packed(b)))

    assert count_findings(dropping(0.0), dropping(-0.0), dropping(1e-9), dropping(1e-12)) == 2
    assert Causes([("001", dropping(0.0))]).suspect_for(dropping(1e-9)) is None


def test_one_rewrite_of_many_ops_gives_few_findings():
    assert count_findings(*(wrong(op, [7]) for op in "abcdefgh")) == MOST_RELATED
    assert count_findings(*(wrong(op, pattern="twins") for op in "abcdefgh")) == MOST_RELATED
    branchless = (wrong(op, [1, SELF_CONTAINED]) for op in "abcdefgh")
    assert count_findings(*branchless, baseline_coverage=[1]) == MOST_RELATED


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
    assert list(sequence.weights(sequence.epochs_used_for(113))) == ["pool"]
    assert sequence.weights(sequence.epochs_used_for(114)) == {}
    assert sequence.is_ready_for(175) and not sequence.is_ready_for(177)


def test_a_feature_on_which_a_narrow_pass_seldom_fires_is_favoured_and_chance_is_not():
    narrow, broad = Sequence(), Sequence()
    for index in range(1024):
        narrow.count([str(index % 32)], fired=index in (0, 320))
        broad.count([str(index % 32)], fired=Random(index).random() < 0.1)
    assert narrow.weights(7).keys() == {"0"} and narrow.weights(7)["0"] > 20
    assert max(broad.weights(7).values(), default=1) < 2


def test_a_crash_that_is_known_is_not_reduced_again_at_once(tmp_path):
    triage = Triage(tmp_path, Job("", Target("fuse"), 10), "", frozenset())
    crash = Cause("crash SIGSEGV", frozenset())
    assert triage.can_afford(wrong("add"), cases=10) and not triage.can_afford(crash, cases=10)
    assert triage.can_afford(crash, cases=2000)
