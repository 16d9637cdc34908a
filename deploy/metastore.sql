-- MD5 works with every version of the metastore's JDBC driver.
SET password_encryption = 'md5';
CREATE ROLE hive LOGIN PASSWORD 'password';
CREATE DATABASE metastore OWNER hive;
