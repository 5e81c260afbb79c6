/** Scripts to start from. All but the last make up their own rows, so they run anywhere. */

export const EXAMPLES = [
  {
    name: "Running totals",
    about: "Five rows that change in place",
    query: `CREATE TABLE numbers WITH (connector = 'impulse', event_rate = 100);

SELECT counter % 5 AS remainder, count(*) AS numbers, sum(counter) AS total
FROM numbers
GROUP BY 1;
`,
  },
  {
    name: "Top three in each window",
    about: "The auctions with the most bids",
    query: `CREATE TABLE events WITH (connector = 'nexmark', event_rate = 1000);

CREATE VIEW bids AS
SELECT bid.auction AS auction, tumble(INTERVAL '2 seconds') AS window,
       count(*) AS bids, max(bid.price) AS highest
FROM events
WHERE bid IS NOT NULL
GROUP BY 1, 2;

SELECT window.end AS until, place, auction, bids, highest
FROM (
  SELECT *, row_number() OVER (PARTITION BY window ORDER BY bids DESC, auction) AS place
  FROM bids
)
WHERE place <= 3;
`,
  },
  {
    name: "Join two streams",
    about: "Each bid with its auction",
    query: `SET updating_ttl = INTERVAL '10 minutes';

CREATE TABLE events WITH (connector = 'nexmark', event_rate = 100);

CREATE VIEW auctions AS
SELECT auction.id AS id, auction.item_name AS item, auction.reserve AS reserve
FROM events WHERE auction IS NOT NULL;

CREATE VIEW bids AS
SELECT bid.auction AS auction, bid.price AS price
FROM events WHERE bid IS NOT NULL;

SELECT a.id, a.item, a.reserve, b.price
FROM auctions a JOIN bids b ON b.auction = a.id
WHERE b.price >= a.reserve;
`,
  },
  {
    name: "Live view",
    about: "Needs your own databases",
    query: `-- {{ SHOP }} stands for the variable HEADRACE_SECRET_SHOP of Headrace's services.
CREATE TABLE orders (id BIGINT PRIMARY KEY, customer_id INT, total DECIMAL(10, 2)) WITH (
  connector = 'cdc', database_type = 'mysql', table = 'orders',
  host = '127.0.0.1', database = 'shop', username = 'ann', password = '{{ SHOP }}'
);

CREATE TABLE totals (customer_id INT PRIMARY KEY, total DECIMAL(20, 2)) WITH (
  connector = 'postgres', table = 'totals',
  host = '127.0.0.1', database = 'reports', username = 'ann', password = '{{ REPORTS }}'
);

INSERT INTO totals SELECT customer_id, sum(total) FROM orders GROUP BY customer_id;
`,
  },
];
