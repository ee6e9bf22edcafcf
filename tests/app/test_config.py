import pytest

from pipeline.app.config.loading import load_config
from streams.errors import BadConfig


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(text="", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"GRIDTIDE_{name}", value)
        path = tmp_path / "config.yaml"
        path.write_bytes(text.encode())
        return load_config(path)

    return load


def test_the_environment_overrides_the_file(load):
    config = load("timezone: Asia/Tokyo\nweb: {port: 1}\n", WEB__PORT="9000")
    assert (config.timezone, config.web.port) == ("Asia/Tokyo", 9000)


def test_a_file_from_windows_with_empty_sections_loads(load):
    config = load("\ufeffkafka:\r\nclusters:\r\n  no:\r\n    timezone: UTC\r\n  spare:\r\n")
    assert list(config.clusters) == ["no", "spare"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timezon: UTC", r"yaml:1: timezon: unknown key; did you mean timezone\?"),
        (
            "clusters:\n  a:\n    hosts:\n      - {names: n1, cpus: 4, cpu: 4, ram: 1G}",
            r"yaml:4: clusters.a.hosts.0.cpus: unknown key; did you mean cpu\?",
        ),
        ("\ntimezone: Mars/Olympus", "yaml:2: timezone: .* is not a time zone"),
        ("timezone: UTC\ntimezone: UTC", "yaml:2: timezone is given twice"),
        ("- a list", "yaml:1: expected keys"),
        ("kafka: [", "yaml:1: "),
    ],
)
def test_a_mistake_is_named_with_its_line(load, text, message):
    with pytest.raises(BadConfig, match=message):
        load(text)


def test_a_misspelt_variable_is_named_and_a_strangers_is_left_alone(load):
    assert load(SERVICE_HOST="10.0.0.1", WEB_PORT="tcp://10.0.0.1:80").web.port == 8080
    with pytest.raises(BadConfig, match=r"GRIDTIDE_KAFKA__TOPIC_PREFX: .* mean topic_prefix"):
        load(KAFKA__TOPIC_PREFX="x.")


def test_a_secret_comes_from_a_file_beside_the_configuration(load, tmp_path):
    (tmp_path / "secret").write_text("sesame\n")
    config = load("store: {password: {file: secret}}")
    assert config.store.password.get_secret_value() == "sesame"


@pytest.mark.parametrize("url", ["mysql://u:sesame@h/d", "'postgresql://u:sesame@h/d"])
def test_an_error_never_shows_a_secret(load, url):
    with pytest.raises(BadConfig) as refusal:
        load(f"store:\n  url: {url}\n")
    assert "sesame" not in str(refusal.value)
