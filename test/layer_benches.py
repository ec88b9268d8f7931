"""A bench for the tests of tuning a model. It is apart from the others, whose workers need no compiler."""

from dataclasses import replace

from tuning_benches import FAULTS, with_statement

from miopen_ir.network.tuning import LayerBench


class RiggedLayerBench(LayerBench):
    """Two real candidates, which both seem fast. The first is verified with a kernel that does nothing."""

    def start(self, text, options):
        (default, self.spoilt, good, *_), seconds = super().start(text, options)
        return [default, self.spoilt, good], seconds

    def time(self, kernel):
        return 1.0 if kernel is self.default else 0.5

    def _verify(self, kernel):
        if self._function(kernel).perf_config == self.spoilt:
            kernel = replace(kernel, programs=[with_statement(x, FAULTS["wrong"]) for x in kernel.programs])
        return super()._verify(kernel)
