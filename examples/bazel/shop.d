provider shop {
	probe order__placed(const char *item, int quantity);
	probe out__of__stock(const char *item);
};
