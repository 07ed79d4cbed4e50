"""The generated tables behind the fixture of format 2.

Many details here are odd on purpose, such as a very long cell or a key whose rows disagree. A limit in the code shows in
a fill only where some row lies near it, so taking such a detail away leaves that limit unguarded.
"""

from itertools import product
from typing import NamedTuple

from helpers import noise, pick


class Source(NamedTuple):
    rows: str  # a query whose column `id` tells its rows apart
    arguments: str = ""  # of `ttita_train`, for every model of this table
    # What happens to the table once its models are trained. It gains rows that they have never seen, and loses the
    # known rows that no fill reads, which keeps the fixture small.
    afterwards: str = ""


def gappy(name, value, share=0.08):
    return f"if({noise(f'gap in {name}')} < {share}, NULL, {value}) AS {name}"


def bell(tag, of="i"):
    """Roughly normal noise, with a standard deviation of a half."""
    return f"({noise(tag + '1', of)} + {noise(tag + '2', of)} + {noise(tag + '3', of)} - 1.5)"


def whole(tag, below, of="i"):
    return f"floor({below} * {noise(tag, of)})::INT"


def keep(table, condition):
    return f"CREATE OR REPLACE TABLE {table} AS FROM {table} WHERE {condition};"


def filler(tag, words):
    """A text of about this many words, which says nothing of its row."""
    choices = "['and', 'then', 'the', 'box', 'came', 'late', 'with', 'a', 'red', 'lid', 'so', 'we', 'kept', 'it']"
    return f"array_to_string([{choices}[1 + {whole(tag, 14, '(1000 * i + w)')}] FOR w IN range({words})], ' ')"


# Numbers and labels of the ordinary sort: a spread that grows, a pile of zeros, and inputs of every kind.
MIXED = Source(
    f"""
    SELECT i AS id, x, {gappy("z", "z")}, region, branch, seen, [region, 'tag' || i % 3] AS tags, 'raw'::BLOB AS scan,
        if(i % 7 = 0, {filler("f", 42)} || ' ', '') || 'Seen in ' || if(i % 4 = 0, 'grey', shade) || ', lot ' || i % 211 AS note,
        {gappy("amount", f"300 + 9 * x + 80 * z * z + 20 * (branch % 5) + 60 * (isodow(seen) > 5)::INT + (20 + x) * {bell('e')}", 0.06)},
        {gappy("tip", f"if({noise('t')} < 0.6 - x / 200, 0, round(5 * x + 100 * {noise('u')}, 3))", 0.05)},
        {gappy("colour", "shade", 0.06)}
    FROM (SELECT i, round(100 * {noise("x")}, 1) AS x, round(2 * {bell("z")}, 2) AS z, {pick("r", "north", "south", "west")} AS region,
              {whole("b", 12)} AS branch, TIMESTAMP '2021-01-01' + to_hours({whole("s", 20000)}) AS seen,
              ['red', 'green', 'blue', 'black'][1 + floor(x / 34 + {noise("c")})::INT] AS shade
          FROM range(720) r(i))""",
    "target := ['amount', 'tip', 'colour'], kinds := {branch: 'category', note: 'text'}",
    keep("mixed", "amount IS NULL OR tip IS NULL OR colour IS NULL")
    + """
    INSERT INTO mixed (id, x, z, region, branch, seen, note) VALUES
        (1001, 104, 0.5, 'north', 3, '2022-01-01', 'Seen in red'), (1002, 125, -4, 'SOUTH ', 3, '2031-05-05', ''),
        (1003, -900, 30, 'east', 77, '1950-01-01', '見たことがない'), (1004, 1e40, 'infinity', NULL, NULL, NULL, NULL),
        (1005, NULL, NULL, NULL, NULL, NULL, NULL)""",
)

# More labels than get a correction or an output layer of their own.
MANY_LABELS = Source(
    f"""SELECT i AS id, round(i % 140 + 3 * {bell("x")}, 1) AS x, {gappy("shelf", "'shelf ' || i % 140", 0.04)},
            {gappy("side", "if(i % 140 < 70, 'left', 'right')", 0.01)}
        FROM range(600) r(i)""",
    "kinds := {shelf: 'category'}",
    keep("many_labels", "shelf IS NULL OR side IS NULL"),
)

# So many numbers that a draw's correction comes near its limit on them.
WIDE = Source(
    f"""SELECT i AS id, {", ".join(f"{whole(name, 3)} AS {name}_count" for name in map("".join, product("abcdef", repeat=2)))},
            {gappy("total", f"100 * aa_count + 50 * {noise('e')}", 0.1)} FROM range(80) r(i)""",
    afterwards=keep("wide", "total IS NULL"),
)

MOMENT = "(TIMESTAMP '2019-01-01' + to_seconds(round(1e6 * v)::BIGINT))"
# Each column is computed from a `v` of its own, which is the input `x` with some noise.
GRIDS = {
    "tenths": "round(30 + v / 7, 1)",
    "flag": "(v > 50)::DOUBLE",
    "steps": "25 * round(v / 5)::INT",
    "levels": "[0.25, 1, 2, 10][1 + (v > 25)::INT + (v > 50)::INT + (v > 75)::INT]::DOUBLE",
    "price": "(round(v) + if(i % 3 = 0, 20.49, 20.99))::DECIMAL(8, 2)",
    "single": "(v / 3)::FLOAT",
    "huge": "9007199254740993000 + round(1000 * v)::BIGINT",
    "wide": "12345678901234567890.123456789::DECIMAL(38, 9) + v::DECIMAL(38, 9)",
    "coded": "if(i % 23 = 0, 999, round(v)::INT)",
    "day": f"if(i % 29 = 0, DATE '9999-12-31', {MOMENT}::DATE)",
    "monday": f"date_trunc('week', {MOMENT})::DATE",
    "month_end": f"last_day({MOMENT})",
    "quarter": f"date_trunc('quarter', {MOMENT} + to_days(round(20 * v)::INT))::DATE",
    "zoned": f"timezone('UTC', date_trunc('minute', {MOMENT}))",
    "nanos": f"date_trunc('hour', {MOMENT})::TIMESTAMP_NS",
    "millis": f"({MOMENT} + to_milliseconds(i % 997))::TIMESTAMP_MS",
    "seconds": f"{MOMENT}::TIMESTAMP_S",
    "clock": "TIME '06:00:00' + to_minutes(round(8 * v)::INT)",
    **{
        name: f"strftime({MOMENT}, '{form}')::BIGINT"
        for name, form in {
            "yyyymm": "%Y%m",
            "yyyymmdd": "%Y%m%d",
            "yyyymmddhh": "%Y%m%d%H",
            "yyyymmddhhmm": "%Y%m%d%H%M",
            "yyyymmddhhmmss": "%Y%m%d%H%M%S",
        }.items()
    },
    "yyyyww": f"100 * year({MOMENT}) + least(52, 1 + dayofyear({MOMENT}) // 7)",
    "hhmm": "strftime(TIMESTAMP '2020-01-01 06:00' + to_minutes(round(8 * v)::INT), '%H%M')::INT",
    "hhmmss": "strftime(TIMESTAMP '2020-01-01 06:00' + to_seconds(round(480 * v)::INT), '%H%M%S')::INT",
    "is_late": "v > 60",
    "grade": "if(v > 40, 'high', 'low')::ENUM('low', 'high')",
    "zip": "10115 + 1000 * (v > 30)::INT + 3000 * (v > 70)::INT",
    "spelled": "if(v > 50, ['Café', 'Café', 'café ', 'CAFÉ'][1 + i % 4], 'Bar')",
}


def on_grids(table, names):
    """A table of a few columns at a time, because a model's size grows with the square of their number."""
    cells = {name: f"(SELECT {GRIDS[name]} FROM (SELECT x + 6 * {bell(name)} AS v))" for name in names}
    columns = ", ".join(gappy(name, cell, 0.06) for name, cell in cells.items())
    numbers = ["x", *(name for name in names if name.startswith(("yyyy", "hh", "huge", "wide")))]
    kinds = ", ".join(f"{name}: 'number'" for name in numbers)  # or long ones would be taken for keys
    return Source(
        f"SELECT i AS id, x, {columns} FROM (SELECT i, round(100 * {noise('x')}, 1) AS x FROM range(160) r(i))",
        f"kinds := {{{kinds}}}" + ", missing_values := {coded: [999]}" * ("coded" in names),
        f"INSERT INTO {table} (id, x) VALUES (1001, 180), (1002, -70)",
    )


GRID_TABLES = {f"grids_{part + 1}": on_grids(f"grids_{part + 1}", list(GRIDS)[part::5]) for part in range(5)}

# Lookups by one column, by two and of a key, a formula that they feed, and a group in which a column does not apply.
ORDERS = Source(
    f"""
    SELECT i AS id, 6000000000000000 + buyer AS customer_id, {gappy("email", "'buyer' || buyer || '@example.com'", 0.04)},
        {gappy("product", "'item ' || item", 0.03)}, {gappy("quantity", "units", 0.06)}, {gappy("price", "each", 0.1)},
        {gappy("total", "units * each", 0.08)}, origin, destination,
        {gappy("distance", f"100 + {whole('d', 900, '(origin || destination)')}", 0.04)}, status,
        {gappy("hours", f"if(status = 'cancelled', NULL, round(10 * units + 30 * {noise('h')}, 1))", 0.04)}
    FROM (SELECT i, {whole("b", 60)} AS buyer, {whole("p", 20)} AS item, 1 + {whole("q", 9)} AS units,
              (3.95 + 3 * item + item % 3)::DECIMAL(8, 2) AS each, {pick("o", "Oslo", "Rome", "Bern", "Riga")} AS origin,
              {pick("t", "Lima", "Pune", "Kobe")} AS destination, {pick("s", *["paid"] * 9, "cancelled")} AS status
          FROM range(360) r(i))""",
    afterwards=keep("orders", "id < 200")
    + """
    INSERT INTO orders (id, product, quantity, price, origin, destination, distance, status, hours)
    SELECT 1000 + 100 * size + 30 * dissent + n, 'new ' || size || '-' || dissent, 2,
        CASE WHEN n = size THEN NULL WHEN n < dissent THEN 7.95 ELSE 19.95 END, 'Oslo', 'Lima', 500, 'paid', 20
    FROM (VALUES (3, 1), (4, 1), (15, 2), (20, 2)) keys(size, dissent), range(21) r(n) WHERE n <= size;
    INSERT INTO orders (id, product, total, status) VALUES (9001, 'unheard of', NULL, 'paid'), (9002, NULL, 287.55, 'paid'),
        (9003, 'unheard of', 97.97, 'paid'), (9004, 'unheard of', 41.00, 'paid')""",
)

FORMULAS = Source(
    f"""
    SELECT i AS id, {gappy("weight", "w")}, {gappy("height", "h")}, {gappy("bmi", "round(w / pow(h, 2), 1)")},
        {gappy("wage", "pay")}, {gappy("log_wage", "round(ln(pay), 3)")},
        {gappy("red", "a")}, {gappy("green", "b")}, {gappy("both_parts", "a + b")}
    FROM (SELECT i, round(50 + 50 * {noise("w")}, 1) AS w, round(1.5 + 0.5 * {noise("h")}, 2) AS h,
              round(5 * pow(40, {noise("p")}), 2) AS pay, 100 * {noise("a")} / 7 AS a, 100 * {noise("b")} / 3 AS b
          FROM range(260) r(i))"""
)

# Rounded results leave their inputs more or less room, and a known area leaves its two sides few choices.
ROUNDINGS = Source(
    f"""
    SELECT i AS id, {gappy("metres", "m")}, minutes, round(m / minutes, 1) AS pace,
        {gappy("guests", "g", 0.15)}, rate, round(g * rate) AS cost,
        {gappy("width", "w", 0.03)}, {gappy("depth", "d", 0.03)}, w * d AS area
    FROM (SELECT i, 10000 + {whole("m", 80000)} AS m, 20 + {whole("n", 180)} AS minutes, 1 + {whole("g", 9)} AS g,
              round(0.3 + 1.5 * {noise("r")}, 2) AS rate, 30 + {whole("w", 140)} AS w, 30 + {whole("d", 140)} AS d
          FROM range(160) r(i))""",
    "rules := ['pace = metres / minutes', 'cost = guests * rate', 'area = width * depth']",
    "INSERT INTO roundings (id, area) VALUES (1001, 59 * 149), (1002, 31 * 167), (1003, 97 * 103), (1004, 41 * 41)",
)

# An order, a sum of dates, a forced value, a band, and declared rules that the known rows could not show.
BOUNDS = Source(
    f"""
    SELECT i AS id, ordered, {gappy("shipped", f"ordered + {whole('s', 4)}", 0.05)}, days,
        {gappy("due", "ordered + days", 0.04)}, {gappy("payment", "paid", 0.05)},
        {gappy("tip", f"if(paid = 'cash', 0, round(1 + 9 * {noise('t')}, 2))", 0.05)}, {gappy("age", "years", 0.05)},
        {gappy("stage", "CASE WHEN years < 18 THEN 'child' WHEN years < 65 THEN 'adult' ELSE 'senior' END", 0.05)},
        lod, detected, if(detected, round(lod * (1 + 4 * {noise("a")}), 2), NULL) AS amount
    FROM (SELECT i, DATE '2022-01-01' + {whole("o", 300)} AS ordered, 10 + {whole("d", 50)} AS days,
              {pick("p", "cash", "card", "card")} AS paid, {whole("y", 90)} AS years, 1 + i % 4 AS lod, i % 11 > 0 AS detected
          FROM range(330) r(i))""",
    "rules := ['detected OR amount BETWEEN 0 AND lod', 'amount < exp(lod + 1) - 1']",
    keep("bounds", "id < 200"),
)

# One hourly series that training must find. It has cycles, a related column, an angle, a total, and gaps of every length.
SENSOR = Source(
    f"""
    SELECT i AS id, TIMESTAMP '2023-03-01' + to_hours(i) AS taken, round(10 * gust, 1) AS pressure,
        if(i BETWEEN 300 AND 369 OR i BETWEEN 150 AND 163 OR i BETWEEN 500 AND 507 OR i BETWEEN 560 AND 563
               OR i BETWEEN 80 AND 82 OR i BETWEEN 90 AND 91 OR i < 3 OR i > 694 OR {noise("g")} < 0.03, NULL,
           100 * sin(i * pi() / 12) + 80 * (i % 24 IN (7, 8, 18))::INT + 60 * sin(i / 40) + 50 * gust
               + 70 * (gust > 0.4)::INT + 10 * {bell("e")}) AS warmth,
        {gappy("bearing", f"round((720 + 230 * sin(i / 25) + 10 * {bell('b')}) % 360, 1)", 0.03)},
        {gappy("meter", f"round(sum(20 * pow({noise('m')}, 3)) OVER (ORDER BY i), 1)", 0.03)}
    FROM (SELECT i, {bell("p")} AS gust FROM range(700) r(i))""",
    "exclude := 'id'",
    "UPDATE sensor SET pressure = 40 * pressure WHERE id IN (81, 155, 502)",
)

SALES = f"""round(pow(10, 3 + t % 16 / 7) * exp(m / 90 + sin(m / 5 + t) / 5 + {bell("c", "(100 * m + t % 3)")} / 9
    + {bell("e")} * if(t % 5 = 4, 1.6, 0.02)), 1)"""
# A found panel whose period is two columns. Its towns grow by ratios, in groups that move together. Some are
# very noisy, and most were recorded only twice, so that the panel is sparse.
TOWNS = Source(
    f"""
    SELECT i AS id, 'town ' || t AS town, 2018 + m // 12 AS year, 1 + m % 12 AS month,
        {gappy("sales", SALES, 0.06)},
        {gappy("season", f"['dry', 'wet', 'windy', 'cold', 'hot', 'foggy'][1 + (t + m // 7 + ({noise('s')} < 0.15)::INT) % 6]", 0.06)},
        {gappy("altitude", "100 + 35 * (t % 7)", 0.02)}
    FROM (SELECT t, m, 100 * t + m AS i FROM range(110) a(t), range(44) b(m) WHERE t < 15 OR m // 2 = t % 22)""",
    "exclude := 'id'",
    keep("towns", "id < 2500")
    + """INSERT INTO towns VALUES (20001, 'town Z', 2019, 3, 5000, 'wet', NULL), (20002, 'town Z', 2019, 4, NULL, NULL, NULL),
        (20003, 'town 0', 2023, 1, NULL, NULL, NULL), (20004, 'town Y', 2019, 4, NULL, NULL, NULL),
        (20005, 'town 1', NULL, NULL, NULL, NULL, NULL), (20006, 'town X', 2019, 3, 1e200, 'dry', 100),
        (20007, 'town X', 2019, 4, NULL, 'dry', 100)""",
)

# A declared panel that is ragged and unevenly spaced.
WAVES = f"""
    SELECT i AS id, person, month, person % 3 AS region,
        {gappy("hours", f"200 + 400 * {noise('l', 'person')} + 5 * month + 60 * {bell('e')}", 0.1)},
        {gappy("job", f"if({noise('j', '(2 * person + (month > 9)::INT)')} < 0.5, 'clerk', 'nurse')", 0.1)} {{}}
    FROM (SELECT *, 100 * person + month AS i FROM range(40) p(person), unnest([1, 2, 3, 4, 13, 14, 15, 16]) m(month))
    WHERE {noise("d")} > 0.1"""
PANEL = "entity := 'person', period := 'month', exclude := 'id'"
SURVEY = Source(
    WAVES.format(""),
    PANEL,
    keep("survey", "person < 16") + "UPDATE survey SET hours = 9 * hours WHERE id IN (102, 303)",
)
# A text is copied from the waves on both sides of it, so these reach the filter of private details for certain.
PRIVATE_TEXTS = [
    "Mail ann@example.com, see https://example.com/u/7 or annsmith.org",
    "Call 020 7946 0958, +1 202 555 0143 or 555 0143 about order 4471023 and part ess415213vio",
    "Pay GB82 WEST 1234 5698 7654 32 with 4111 1111 1111 1111 or 4111 1111 1111 1111 003",
    "Send it to 12 Baker Street by 2023-12-31, in sizes 38 40 42 44, as ISO 9001-2015 says",
    "Works with Ann Smith, Omar Khan and 王伟 and 欧阳小明 and 张秀英 and 長谷川太郎",
]
NAMES = (
    "['Ann Smith', 'Omar Khan', 'Ines Costa', 'Jon Berg', 'Maria Garcia', '長谷川太郎', '王伟', '张秀英', '欧阳小明']"
)
MOTTO = f"""if(person > 30, 'Works with ' || {NAMES}[1 + (person + 1) % 9],
    'Works in room ' || (person + (month > 14 AND person % 4 = 0)::INT))"""
DIARY = Source(
    WAVES.format(f", {NAMES}[1 + person % 9] AS full_name, {gappy('motto', MOTTO, 0.1)}"),
    f"{PANEL}, kinds := {{motto: 'text'}}",
    keep("diary", "person < 16")
    + f"""INSERT INTO diary (id, person, month, motto)
        SELECT 9000 + 10 * n + m, 90 + n, m, if(m = 2, NULL, {PRIVATE_TEXTS}[1 + n])
        FROM range({len(PRIVATE_TEXTS)}) a(n), range(1, 4) b(m)""",
)

# Anchors outside a series: a line across the row, another column, and the level of a group.
SHEET = Source(
    f"""
    SELECT i AS id, {", ".join(gappy(f"y{2000 + n}", f"round(base + {n} * slope + 9 * {bell(str(n))}, 2)") for n in range(5))},
        class, effort, {gappy("mark", f"500 + 300 * {bell('c', 'class')} + 40 * effort + 30 * {bell('m')}")},
        started, {gappy("ended", f"started + to_minutes(60 + {whole('e', 200)})")}
    FROM (SELECT i, 1000 * {noise("b")} AS base, 100 * {bell("s")} AS slope, {whole("k", 35)} AS class,
              round({bell("f")}, 2) AS effort, TIMESTAMP '2020-01-01' + to_minutes({whole("t", 900000)}) AS started
          FROM range(300) r(i))""",
    "target := ['y2002', 'y2004', 'mark', 'ended']",
    keep("sheet", "y2002 + y2004 + mark IS NULL OR ended IS NULL")
    + """INSERT INTO sheet (id, y2000, y2001, class, started, ended)
        VALUES (1001, 9000, 9900, 99, '2035-01-01', NULL), (1002, NULL, NULL, 3, NULL, NULL),
            (1003, 1e35, 1e35, 3, NULL, '2020-05-05')""",
)

# There are many ways to say one thing, so that the choice among candidates matters. Some texts stutter, open a bracket,
# hold a code, or use words that go with one label, either always or only mostly.
REMARK = f"""if((mood = 'glad') = ({noise("o")} < 0.8), 'This', {pick("a", "A", "One")}) || ' '
    || if((mood = 'glad') = ({noise("v")} < 0.87), 'quite', {pick("b", "very", "very very", "so")}) || ' '
    || if(mood = 'glad', {pick("c", "good", "fine", "light", "plain")}, {pick("c", "poor", "heavy", "dear", "plain")})
    || ' ' || wood || ' ' || thing || if(i % 4 = 0, ' KX-' || 10 + i % 37, '')
    || {pick("d", ".", "!", " (used).", ", thank you.", " for the hall.", ' [the "old" one (I think)].', ", 木の机.")}"""
REMARKS = Source(
    f"""
    SELECT i AS id, wood, thing, mood, 10 + i % 50 AS price,
        if(i % 24 = 9, {filler("f", "20 + i % 7 * 80")} || '. ', '') || 'Order of a ' || upper(thing) || ' KX-' || 10 + i % 37 AS request,
        if(i % 8 = 1, NULL, {REMARK}) AS remark
    FROM (SELECT i, {pick("w", "oak", "pine", "teak")} AS wood, {pick("t", "desk", "chair", "kệ")} AS thing,
              {pick("m", "glad", "cross")} AS mood FROM range(320) r(i))""",
    "kinds := {remark: 'text', request: 'text'}",
    keep("remarks", "remark IS NULL")
    + "INSERT INTO remarks (id, wood, request) VALUES (1001, 'ébène', 'ЗАКАЗ 机'), (1002, NULL, NULL);"
    + "INSERT INTO remarks (id, mood, request) SELECT 1003 + i, 'glad', repeat('and then ', 160) || 'teak chair' FROM range(3) r(i)",
)

# These use the words that a tiny base has a token for, since it cannot learn to spell others in so few steps.
SIGNS = Source(
    f"""
    SELECT i AS id, shop, city, i % 20 AS number_of_the_floor_on_which_the_shop_first_opened_its_doors,
        if(i % 5 = 0, {filler("f", 40)}, NULL) AS summary,
        if(i % 7 = 1, NULL, {pick("a", "The", "A", "One", "Another")} || ' '
            || {pick("b", "", "cold ", "mild ", "warm ", "warm warm ")} || shop
            || {pick("d", "", " opened", " outside", " sign")} || if(i % 3 = 0, '', ' in ' || city)
            || if(i % 11 = 0, ' was in the day in the day in the day', '')) AS sign
    FROM (SELECT i, {pick("s", "bakery", "florist", "café")} AS shop, {pick("c", "Zürich", "McAllen", "USA")} AS city
          FROM range(210) r(i))""",
    "target := 'sign', kinds := {sign: 'text', summary: 'text'}",
    keep("signs", "sign IS NULL") + "UPDATE signs SET summary = repeat('climate summary ', 60) WHERE id % 10 = 0",
)

# Long texts get fewer candidates and a higher floor, and give a writer room to loop.
STORIES = Source(
    f"""
    SELECT i AS id, {pick("w", "oak", "pine", "teak")} AS wood, i % 50 AS lot,
        if(i % 12 = 1, NULL, 'The ' || wood || ' ' || {filler("f", "16 + i % 17")} || '.') AS story FROM range(144) r(i)""",
    "kinds := {story: 'text'}",
    keep("stories", "story IS NULL"),
)

# Similar rows have much the same title, to various degrees, so the model stores lookalikes.
SYLLABLES = "['ka', 'lo', 'mi', 'ru', 'ze', 'bo', 'ta', 'ni', 'fu', 'we', 'so', 'dy']"
CATALOGUE = Source(
    f"""
    SELECT i AS id, brand, 'M' || 100 + i AS article, 20 + family + i % 7 AS price,
        line || ' ' || kind || if(i % 3 > 0, ' pack ', ' ') || {filler("f", "i % 4 * i % 29")} AS listing,
        if(i % 14 = 3, NULL, brand || ' ' || article || ' ' || line || ' ' || reverse(line) || ' ' || 8 * (1 + family % 9) || 'gb '
            || {pick("c", "black", "white", "slim", "new")} || ' ' || kind || ' v' || 2 * family + i % 2 || if(i % 3 = 0, ' set', '')) AS title
    FROM (SELECT i, {whole("y", 48)} AS family, ['Acme', 'Bolt', 'Crux', 'Dyno', 'Echo', 'Flux', 'Gyro'][1 + family % 7] AS brand,
              {SYLLABLES}[1 + family % 12] || {SYLLABLES}[1 + family // 12] || 'x' AS line,
              ['cable', 'drive', 'phone', 'lamp', 'clock'][1 + family % 5] AS kind
          FROM range(280) r(i))""",
    "kinds := {title: 'text', listing: 'text', article: 'text'}",
    keep("catalogue", "title IS NULL")
    + "INSERT INTO catalogue (id, brand, listing) VALUES (1001, 'Zeta', 'kakax lamp'), (1002, NULL, 'lolox'), (1003, NULL, NULL)",
)

# Formulaic texts in many wordings, so the model stores a phrasebook, and a word model that knows more than the network.
OPENING = pick(
    "v", " is a quiet house in ", " is a friendly inn near ", " has rooms in ", " lies in the heart of ", ", "
)
PETS = f"""if(dogs = 'yes', {pick("y", "Guests may bring their dogs.", "Dogs are welcome.", "It takes dogs of any size!")},
    {pick("n", "Pets have to stay at home.", "It has no room for pets.", "No dogs.")})"""
CLOSING = pick("e", "", " Breakfast is served until ten.", " The garden is open all day.", " Book early to get a room")
INNS = Source(
    f"""
    SELECT i AS id, name, area, dogs, rate,
        if(i % 9 = 1, NULL, name || {OPENING} || area || '. ' || if(i % 4 = 0, '', {PETS} || ' ')
            || {pick("r", "A night costs ", "Rooms start at ", "The price is ")} || rate || '.' || {CLOSING}) AS blurb
    FROM (SELECT i, 'Inn ' || {SYLLABLES}[1 + i % 12] || {SYLLABLES}[1 + i // 12 % 12] || {SYLLABLES}[1 + i // 144] AS name,
              {pick("a", "St. Ives", "Old Town", "Riverside")} AS area, {pick("d", "yes", "no")} AS dogs,
              {pick("p", "£20", "£35", "£50")} AS rate FROM range(280) r(i))""",
    "target := 'blurb', kinds := {blurb: 'text', name: 'text'}",
    keep("inns", "blurb IS NULL")
    + "INSERT INTO inns (id, name, area, rate) VALUES (1001, 'the swan', 'Old Town', NULL), (1002, NULL, NULL, '£9')",
)

# Each note quotes private details of its own row, which must not reach another. The support address is everybody's.
LETTERS = Source(
    f"""
    SELECT i AS id, full_name, 'From ' || full_name || ': ' || detail AS request,
        if(i % 6 = 1, NULL, 'Dear ' || if(i % 5 = 0, 'Omar Khan', full_name) || ', we noted ' || detail
            || if(i % 2 = 0, '. Ask support@shop.example.', '.')) AS reply
    FROM (SELECT i, {pick("g", "Ann", "Omar", "Ines", "Jon", "Maria", "Peter", "Laura", "David")} || ' '
                  || {pick("f", "Smith", "Khan", "Costa", "Berg", "Garcia", "Miller", "Novak")} AS full_name,
              ['box' || i || '@example.com', '020 7946 0' || 100 + i, 'order ' || 4471023 + 37 * i, 10 + i || ' Baker Street',
               'https://example.com/u/' || i, 'GB82 WEST 1234 5698 7654 32', '4111 1111 1111 1111'][1 + i % 7] AS detail
          FROM range(168) r(i))""",
    "kinds := {reply: 'text', request: 'text'}",
    keep("letters", "reply IS NULL"),
)

# Related numbers without any text, some of them positive and skewed. Two late rows each have a slip in one cell.
PARCELS = Source(
    f"""
    SELECT i AS id, {gappy("length", f"round(size * exp({bell('l')} / 10), 2)", 0.02)}, round(size * exp({bell("w")} / 10), 2) AS width,
        round(tilt, 2) AS tilt, TIMESTAMP '2021-01-01' + to_hours({whole("s", 20000)}) AS sent, {pick("r", "air", "sea")} AS route,
        {gappy("weight", f"round(size * size * exp(tilt / 4 + {bell('e')} / 5), 2)", 0.02)},
        {gappy("class", f"if(size + tilt + {bell('c')} > 11, 'bulky', 'plain')", 0.02)}
    FROM (SELECT i, 10 * exp({bell("z")}) AS size, 2 * {bell("t")} AS tilt FROM range(1250) r(i))""",
    "target := ['length', 'weight', 'class']",
    keep("parcels", "length IS NULL OR weight IS NULL OR class IS NULL")
    + "INSERT INTO parcels (id, length, width, tilt) VALUES (2001, 4, 9, 0), (2002, 4, 15, 0), (2003, 900, 1, 40);",
)

# Plots lie in villages of eight, which are too many and too small for trees to tell apart. A plot's fence follows from
# its side, and two of the later rows have a misplaced point in one of these. Small plots have no recorded fee.
PLOTS = Source(
    f"""
    SELECT i AS id, round({noise("x", "village")} + {noise("dx")} / 100, 4) AS east,
        round({noise("y", "village")} + {noise("dy")} / 100, 4) AS north,
        round(side, 2) AS side, round(4 * side * exp({bell("f")} / 20), 1) AS fence,
        {gappy("rent", f"round(side * exp({bell('r', 'village')} + {bell('e')} / 20), 1)", 0.02)},
        {gappy("height", f"round(side + 20 * {bell('h', 'village')} + {bell('g')} - 10, 1)", 0.02)},
        {gappy("soil", f"if(side / 4 + 2 * {bell('s', 'village')} + {bell('t')} > 2.5, 'clay', 'sand')", 0.02)},
        {pick("o", "a", "b", "c")} AS zone, if(side < 9, NULL, 7 * ord(zone) % 11 + 20) AS fee
    FROM (SELECT i, i // 8 AS village, 10 * exp({bell("z")}) AS side FROM range(2400) r(i))""",
    "target := ['rent', 'height', 'soil', 'fee'], exclude := ['id']",
    keep("plots", "rent IS NULL OR height IS NULL OR soil IS NULL")
    + """INSERT INTO plots (id, east, north, side, fence)
        VALUES (2001, 0.5, 0.5, 980, 39), (2002, 0.5, 0.5, 9.8, 0.39), (2003, 7, 0.5, 980, 3900)""",
)

SOURCES = {
    "mixed": MIXED,
    "parcels": PARCELS,
    "plots": PLOTS,
    "many_labels": MANY_LABELS,
    "wide": WIDE,
    **GRID_TABLES,
    "orders": ORDERS,
    "formulas": FORMULAS,
    "roundings": ROUNDINGS,
    "bounds": BOUNDS,
    "sensor": SENSOR,
    "towns": TOWNS,
    "survey": SURVEY,
    "diary": DIARY,
    "sheet": SHEET,
    "remarks": REMARKS,
    "signs": SIGNS,
    "stories": STORIES,
    "catalogue": CATALOGUE,
    "inns": INNS,
    "letters": LETTERS,
}
