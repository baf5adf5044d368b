import resource

from speaker_lattice.flows.environment import with_long_stack


def test_deep_calls_on_a_long_stack_ask_the_system_for_no_memory():
    def descend(depth):
        return depth and descend(depth - 1)

    def page_faults():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        for _ in range(2000):
            descend(500)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    assert with_long_stack(page_faults) < 2000
