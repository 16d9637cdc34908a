-- The tables, keys and bridge of TPC-H, by someone who knows that it has no orphans. It checks nothing.
SET preserve_insertion_order = false;
COPY (SELECT *, r_regionkey AS _key_region FROM '{source}/region.parquet') TO 'region.parquet';
COPY (SELECT *, n_nationkey AS _key_nation FROM '{source}/nation.parquet') TO 'nation.parquet';
COPY (SELECT *, c_custkey AS _key_customer FROM '{source}/customer.parquet') TO 'customer.parquet';
COPY (SELECT *, s_suppkey AS _key_supplier FROM '{source}/supplier.parquet') TO 'supplier.parquet';
COPY (SELECT *, p_partkey AS _key_part FROM '{source}/part.parquet') TO 'part.parquet';
COPY (SELECT *, o_orderkey AS _key_orders FROM '{source}/orders.parquet') TO 'orders.parquet';
COPY (
    SELECT *, unhex(sha256(ps_partkey || '|' || ps_suppkey)) AS _key_partsupp FROM '{source}/partsupp.parquet'
) TO 'partsupp.parquet';
COPY (
    SELECT *, unhex(sha256(l_orderkey || '|' || l_linenumber)) AS _key_lineitem FROM '{source}/lineitem.parquet'
) TO 'lineitem.parquet';

COPY (SELECT 'region' AS stage, _key_region FROM 'region.parquet') TO 'b_region.parquet';
COPY (SELECT 'part' AS stage, _key_part FROM 'part.parquet') TO 'b_part.parquet';
COPY (SELECT 'nation' AS stage, _key_nation, n_regionkey AS _key_region FROM 'nation.parquet') TO 'b_nation.parquet';
COPY (
    SELECT 'customer' AS stage, _key_customer, _key_nation, _key_region
    FROM 'customer.parquet' LEFT JOIN 'b_nation.parquet' ON c_nationkey = _key_nation
) TO 'b_customer.parquet';
COPY (
    SELECT 'supplier' AS stage, _key_supplier, _key_nation, _key_region
    FROM 'supplier.parquet' LEFT JOIN 'b_nation.parquet' ON s_nationkey = _key_nation
) TO 'b_supplier.parquet';
COPY (
    SELECT 'orders' AS stage, _key_orders, _key_customer, _key_nation, _key_region
    FROM 'orders.parquet' LEFT JOIN 'b_customer.parquet' ON o_custkey = _key_customer
) TO 'b_orders.parquet';
COPY (
    SELECT 'partsupp' AS stage, _key_partsupp, ps_partkey AS _key_part, _key_supplier, _key_nation, _key_region
    FROM 'partsupp.parquet' LEFT JOIN 'b_supplier.parquet' ON ps_suppkey = _key_supplier
) TO 'b_partsupp.parquet';
COPY (
    SELECT 'lineitem' AS stage, _key_lineitem, _key_orders, _key_customer, _key_nation, _key_region,
        _key_partsupp, ps_partkey AS _key_part, ps_suppkey AS _key_supplier
    FROM 'lineitem.parquet'
    LEFT JOIN 'b_orders.parquet' ON l_orderkey = _key_orders
    LEFT JOIN 'partsupp.parquet' ON l_partkey = ps_partkey AND l_suppkey = ps_suppkey
) TO 'b_lineitem.parquet';
