PRIMARY KEY customers(customer_id);
PRIMARY KEY products(product_id);
PRIMARY KEY staff(staff_id);
PRIMARY KEY orders(order_id);
PRIMARY KEY sales(order_id, line);

FOREIGN KEY staff(manager_id) REFERENCES staff(staff_id);
FOREIGN KEY orders(customer_id) REFERENCES customers(customer_id);
FOREIGN KEY orders(staff_id) REFERENCES staff(staff_id);
FOREIGN KEY sales(order_id) REFERENCES orders(order_id);
FOREIGN KEY sales(product_id) REFERENCES products(product_id);
FOREIGN KEY repairs(customer_id) REFERENCES customers(customer_id);
FOREIGN KEY repairs(product_id) REFERENCES products(product_id);
FOREIGN KEY repairs(staff_id) REFERENCES staff(staff_id);
