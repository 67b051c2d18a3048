from tests.training.conftest import built_once, compared, plain, prepared  # noqa: F401
