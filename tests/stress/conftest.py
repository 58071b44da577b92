def pytest_addoption(parser):
    parser.addoption("--records", type=int, default=1_000_000, help="how many must arrive")
