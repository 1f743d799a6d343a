from datetime import date, timedelta

import pytest
from hypothesis import given, strategies as st

from doorserver.cli.arguments import parse_date, parse_duration, parse_month
from doorserver.utils.errors import RequestError

pytestmark = pytest.mark.lowest


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (parse_month, "2027-03", date(2027, 3, 1)),
        (parse_month, " 2027-3", date(2027, 3, 1)),
        (parse_date, "2028-02-29", date(2028, 2, 29)),
        (parse_duration, "30m", timedelta(minutes=30)),
        (parse_duration, "30 mins", timedelta(minutes=30)),
        (parse_duration, "12H", timedelta(hours=12)),
        (parse_duration, "2 weeks", timedelta(days=14)),
    ],
)
def test_valid_text_is_parsed(parse, text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("parse", "text", "expected_hint"),
    [
        (parse_month, "2027-13", "Did you mean 2027-12?"),
        (parse_month, "March 2027", "Did you mean 2027-03?"),
        (parse_month, "03/2027", "Did you mean 2027-03?"),
        (parse_month, "202703", "Did you mean 2027-03?"),
        (parse_month, "2027-03-09", "Did you mean 2027-03?"),
        (parse_month, "9999-12", "Write one as 2027-03."),
        (parse_date, "2027-02-30", "Did you mean 2027-02-28?"),
        (parse_date, "9 Mar 2027", "Did you mean 2027-03-09?"),
        (parse_date, "3/25/2027", "Did you mean 2027-03-25?"),
        (parse_date, "", "Write one as 2027-03-09."),
        (parse_duration, "7", "such as 30m"),
        (parse_duration, "1 month", "such as 30m"),
        (parse_duration, "3 huors", "Did you mean hours?"),
        (parse_duration, "0d", "from 1s to 100y"),
        (parse_duration, "99999999999y", "from 1s to 100y"),
    ],
)
def test_invalid_text_raises_error_with_suggestion(parse, text, expected_hint):
    with pytest.raises(RequestError) as error:
        parse(text)
    assert expected_hint in str(error.value)


@given(st.dates(date(1970, 1, 1), date(2999, 12, 31)))
def test_formatted_date_and_month_round_trip(day):
    assert parse_date(day.isoformat()) == day
    assert parse_month(f"{day:%Y-%m}") == day.replace(day=1)
