-- What the compose profile `demo` puts into MySQL: a shop that takes an order every second.

CREATE TABLE customers (id int PRIMARY KEY, name varchar(100) NOT NULL);

CREATE TABLE orders (
  id bigint AUTO_INCREMENT PRIMARY KEY,
  customer_id int NOT NULL,
  total decimal(10, 2) NOT NULL,
  placed datetime(6) NOT NULL DEFAULT current_timestamp(6),
  FOREIGN KEY (customer_id) REFERENCES customers (id)
);

INSERT INTO customers
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000)
SELECT n, concat('Customer ', n) FROM numbers;

INSERT INTO orders (customer_id, total) SELECT id, round(rand() * 200, 2) FROM customers;

CREATE EVENT take_order ON SCHEDULE EVERY 1 SECOND DO
INSERT INTO orders (customer_id, total) VALUES (1 + floor(rand() * 1000), round(rand() * 200, 2));

GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO demo;
