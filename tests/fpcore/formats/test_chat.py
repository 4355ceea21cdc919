import pytest

from fpcore.core.timeline import Span, TimeMap
from fpcore.formats import chat

TIME_MAP = TimeMap([Span(10, 20)], 70)


def retime_text(text):
    output, omitted_count = chat.retime_chat(text.encode(), TIME_MAP)
    return output.decode(), omitted_count


@pytest.mark.parametrize(
    "message",
    [
        " From A (she/her) to Everyone:\r\n\tat 10:30:00\r\n\r\n\tagain\r\n",
        "\t From  A  to  Everyone : hello\n",
        "\tA to Everyone:\thello\r\r\n",
        " Von A an Alle:\n\thallo\n",
        " De A à Tout le monde :\n\tbonjour\n",
        " De A para Todos:\n\tolá\n",
    ],
)
def test_message_to_everyone_is_retimed(message):
    assert retime_text(f"\ufeff00:01:05{message}") == (f"\ufeff00:00:55{message}", 0)


@pytest.mark.parametrize(
    "address",
    [
        " From A to B (Direct Message):",
        "\t From A to B(Privately) :",
        " Von A an B:",
        "\tA to B:",
        "\tA:",
        " From A :",
        " From A to Ann All:",
        " From A to Hosts and panelists:",
        " From A to Everyone in Waiting Room:",
        " From A to Everyone (Direct Message):",
        " From A to B to Everyone:",
        " From A to Maria a Todos:",
        " From A to Everyone: B to C (Direct Message):",
        " 发件人 A 对 B:",
    ],
)
def test_message_that_is_not_explicitly_to_everyone_is_omitted(address):
    assert retime_text(f"00:00:05{address}\r\n\tsecret\r\nmore\r\n") == ("", 1)


@pytest.mark.parametrize("header", ["[00:00:06] From A to B:", " 00:00:06 A to B:", "0:06 A to B:"])
def test_message_with_an_unknown_header_does_not_join_the_previous_one(header):
    public = "00:00:05 From A to Everyone:\n\thello\n"
    assert retime_text(f"{public}{header}\n\tsecret\n") == (public, 1)


def test_reply_that_quotes_an_omitted_message_is_omitted():
    text = "00:00:12 From A to B:\n\tthe key is 1234\n"
    text += '00:00:31 From B to Everyone:\n\tReacted to "the key is 12..." with +1\n'
    assert retime_text(text) == ("", 2)


@pytest.mark.parametrize("start", ["14:03:22", "2026-10-05 00:03:22", "notes"])
def test_chat_without_relative_times_is_rejected(start):
    with pytest.raises(ValueError, match="time"):
        retime_text(f"{start} From A to Everyone:\n\thello\n")
