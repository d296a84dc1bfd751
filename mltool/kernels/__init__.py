"""Hot loops in plain Python, compiled by Pythran at install. They check no bounds: callers do.

A function under a `pythran export` comment can be called from outside. Its docstring lists its arrays as `name:
(shape) what it holds`. Those that it changes are marked "written" (old values do not matter, unless it says so) or
"updated" (it reads them too). All others are only read. Pythran has no classes and no keyword calls here, so
related arrays travel as a tuple, which the module's docstring describes.

Ragged rows are in compressed sparse row (CSR) form: row `i` is `ids[starts[i] : starts[i + 1]]`.
"""
