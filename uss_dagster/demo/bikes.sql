-- A bicycle shop with two facts, sales and repairs, that share customers, products and staff.
-- The data is invented. This file runs on PostgreSQL and on DuckDB, with the same result.

CREATE TABLE customers (customer_id integer, name text, city text, PRIMARY KEY (customer_id));
CREATE TABLE products (product_id integer, name text, category text, price numeric(8, 2), PRIMARY KEY (product_id));
CREATE TABLE staff (staff_id integer, job text, manager_id integer, PRIMARY KEY (staff_id));
CREATE TABLE orders (
    order_id integer, customer_id integer, staff_id integer, ordered_on date, shipping numeric(8, 2),
    PRIMARY KEY (order_id)
);
CREATE TABLE sales (
    order_id integer, line integer, product_id integer, quantity integer, amount numeric(10, 2),
    PRIMARY KEY (order_id, line)
);
-- The workshop keeps a plain log, with no key.
CREATE TABLE repairs (customer_id integer, product_id integer, staff_id integer, repaired_on date, fee numeric(8, 2));

INSERT INTO customers
SELECT n, 'Customer ' || n, (ARRAY['Bergen', 'Ghent', 'Porto', 'Turin'])[1 + n * 5 % 7 % 4]
FROM generate_series(1, 60) AS s(n);

INSERT INTO products VALUES
    (1, 'City bike', 'Bikes', 549.00), (2, 'Gravel bike', 'Bikes', 1290.00), (3, 'Cargo bike', 'Bikes', 2480.00),
    (4, 'Helmet', 'Gear', 59.90), (5, 'Lock', 'Gear', 34.50), (6, 'Pannier', 'Gear', 72.00),
    (7, 'Tyre', 'Parts', 27.95), (8, 'Chain', 'Parts', 18.25);

INSERT INTO staff VALUES
    (1, 'Owner', NULL), (2, 'Shop lead', 1), (3, 'Workshop lead', 1), (4, 'Seller', 2), (5, 'Mechanic', 3);

INSERT INTO orders
SELECT n, 1 + n * 37 % 53, 2 + n % 2 * 2, DATE '2025-01-01' + CAST(n * 7 % 181 AS integer), 4.90 + n % 4 * 2.50
FROM generate_series(1, 200) AS s(n);

INSERT INTO sales
SELECT order_id, line, product_id, 1 + (order_id + line) % 2, price * (1 + (order_id + line) % 2)
FROM orders
JOIN generate_series(1, 4) AS s(line) ON line <= 1 + order_id % 4
JOIN products ON product_id = 1 + (order_id * 13 % 11 + line * 3) % 8;

INSERT INTO repairs
SELECT 1 + n * 11 % 60, 1 + n % 3, 3 + n % 2 * 2, DATE '2025-01-01' + CAST(n * 13 % 181 AS integer), 25 + n % 7 * 12.50
FROM generate_series(1, 150) AS s(n);
