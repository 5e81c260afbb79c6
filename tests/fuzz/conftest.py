def pytest_addoption(parser):
    group = parser.getgroup("fuzz")
    group.addoption("--cpu-minutes", type=float, help="Fuzz for so long in all, from a new seed")
    group.addoption("--fuzz-seed", type=int)
    group.addoption("--target", action="append", help="Fuzz only this function of targets.py")
