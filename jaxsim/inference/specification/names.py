"""The tests by name. One that is listed here can be run in a batch or a study."""

from collections.abc import Callable

from jaxsim.inference.specification.calibration import ModelTest
from jaxsim.inference.specification.cylinder import cylinder_test
from jaxsim.inference.specification.dimension import dimension_test
from jaxsim.inference.specification.fan_li import fan_li_test
from jaxsim.inference.specification.link import link_test
from jaxsim.inference.specification.stute_zhu import stute_zhu_test

TESTS: dict[str, Callable[..., ModelTest]] = {
    test.__name__: test
    for test in (stute_zhu_test, fan_li_test, cylinder_test, link_test, dimension_test)
}
