"""Test authentication through nginx with TLS, configured as in docs/review.md."""

import os
import re
import shutil
import ssl
import subprocess
from dataclasses import replace

import httpx
import pytest

from fpcore.core.errors import UsageError
from fpcore.notifications.review_tokens import create_review_link
from tests.helpers.cli import run_cli
from tests.helpers.noise_recordings import write_noise_recording
from tests.helpers.paths import PROJECT_ROOT
from tests.helpers.polling import wait_until
from tests.helpers.ports import find_free_port
from unhem.review.access import AuthConfig

SECRETS = {"UNHEM_REVIEW_SECRET": "s" * 32, "UNHEM_PROXY_SECRET": "p" * 32}
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
# The second server imitates oauth2-proxy, and treats the cookie `session` as a sign-in.
NGINX_CONFIG_TEMPLATE = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
    SITE
    server {
        listen 127.0.0.1:4180;
        access_log off;
        if ($cookie_session = "") { return 401; }
        add_header X-Auth-Request-User $cookie_session always;
        return 202;
    }
}
"""
CERTIFICATE_COMMAND = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout review.key "
    "-out review.pem -subj /CN=review -addext subjectAltName=IP:127.0.0.1"
)


@pytest.fixture
def proxy(tmp_path):
    """Start nginx, and yield its URL, its upstream port and an SSL context that trusts it."""
    if not NGINX:
        pytest.skip("nginx isn't installed")
    (site,) = re.findall(
        r"```nginx\n(.*?)```", (PROJECT_ROOT / "docs/review.md").read_text("utf-8"), re.S
    )
    config = NGINX_CONFIG_TEMPLATE.replace("SITE", site)
    public_port, upstream_port = find_free_port(), find_free_port()
    for documented, actual in {
        "listen 443": f"listen 127.0.0.1:{public_port}",
        ":8421": f":{upstream_port}",
        ":4180": f":{find_free_port()}",
        "/etc/ssl/certs/": "",
        "/etc/ssl/private/": "",
        "THE VALUE OF UNHEM_PROXY_SECRET": SECRETS["UNHEM_PROXY_SECRET"],
    }.items():
        config = config.replace(documented, actual)
    (directory := tmp_path / "nginx").mkdir()
    (directory / "nginx.conf").write_text(config)
    subprocess.run(CERTIFICATE_COMMAND.split(), cwd=directory, check=True, capture_output=True)
    with subprocess.Popen([NGINX, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        yield (
            f"https://127.0.0.1:{public_port}",
            upstream_port,
            ssl.create_default_context(cafile=directory / "review.pem"),
        )
        nginx.terminate()


def test_sign_in_and_links_work_together(
    tmp_path, fake_lecture, store, start_review_process, proxy, monkeypatch
):
    url, port, ssl_context = proxy
    replace(fake_lecture, source=write_noise_recording(tmp_path / "in/2.wav", 1)).clean(
        lecturer="Ζωή B"
    )

    (config := tmp_path / "unhem.toml").write_text("")

    def start_server(*options):
        server = start_review_process(
            "--config", config, "--port", port, "--url", url, *options, env=SECRETS
        )[1]
        wait_until(lambda: httpx.get(f"{url}/healthz", verify=ssl_context).text == "ok")
        return server

    def list_lecture_names(headers, base_url=url):
        """Return the names of the listed lectures, or the status code on failure."""
        headers = {name: value.encode() for name, value in headers.items()}
        response = httpx.get(
            f"{base_url}/api/lectures", headers=headers, verify=ssl_context, timeout=60
        )
        return (
            [lecture["name"] for lecture in response.json()["lectures"]]
            if response.is_success
            else response.status_code
        )

    def get_cookie_header(link):
        response = httpx.get(link, verify=ssl_context)
        assert (response.status_code, response.headers["location"]) == (303, "/")
        assert {"Secure", "HttpOnly"} <= set(response.headers["set-cookie"].split("; "))
        return {"Cookie": f"unhem={response.cookies['unhem']}"}

    server = start_server("--user-header", "X-Remote-User")
    monkeypatch.setenv("UNHEM_REVIEW_SECRET", SECRETS["UNHEM_REVIEW_SECRET"])
    first, second = (
        get_cookie_header(create_review_link(name, url, store)) for name in ("a", "Ζωή B")
    )
    user_header, direct_url = {"X-Remote-User": "a"}, f"http://127.0.0.1:{port}"
    assert (
        httpx.get(url + fake_lecture.path, verify=ssl_context)
        .headers["location"]
        .endswith(f"rd={fake_lecture.path}")
    )
    assert list_lecture_names({"Cookie": "session=A"}) == list_lecture_names(first) == ["1.wav"]
    assert (
        list_lecture_names({"Cookie": "session=ΖΩΉb"} | user_header)
        == list_lecture_names(second | user_header)
        == ["2.wav"]
    )
    assert list_lecture_names({"Cookie": "session=*"}) == []
    assert (
        list_lecture_names(user_header),
        list_lecture_names(user_header | {"Cookie": "unhem=x"}),
    ) == (302, 401)
    host = {"Host": url.removeprefix("https://")}
    for secret_header in ({}, {"X-Unhem-Proxy-Secret": ""}, {"X-Unhem-Proxy-Secret": "q" * 32}):
        assert list_lecture_names(host | user_header | secret_header, direct_url) == 401
    lecture_url = f"{url}/api{fake_lecture.path}"
    for credentials, status in ((first, 200), ({"Cookie": "session=a"}, 200), (second, 404)):
        response = httpx.post(
            f"{lecture_url}/adaptation",
            json={},
            headers=credentials | {"Origin": url},
            verify=ssl_context,
            timeout=60,
        )
        assert response.status_code == status

    renewed = run_cli("review", "--url", url, "--revoke", "A", "--link", "a", env=SECRETS).stdout
    assert (list_lecture_names(first), list_lecture_names(second)) == (401, ["2.wav"])
    server.kill()
    server.wait()
    start_server()  # without --user-header
    assert (list_lecture_names(first), list_lecture_names(second)) == (401, ["2.wav"])
    assert (
        list_lecture_names(get_cookie_header(renewed.strip())),
        list_lecture_names({"Cookie": "session=a"}),
    ) == (["1.wav"], 401)


@pytest.mark.parametrize("proxy_secret", ["", "short", SECRETS["UNHEM_REVIEW_SECRET"]])
def test_user_header_requires_separate_proxy_secret(monkeypatch, proxy_secret):
    for name, value in (SECRETS | {"UNHEM_PROXY_SECRET": proxy_secret}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match="UNHEM_PROXY_SECRET"):
        AuthConfig.from_options("127.0.0.1", "https://review.example.edu", "X-Remote-User")
