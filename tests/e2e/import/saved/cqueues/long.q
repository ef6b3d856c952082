qname long.q
hostlist @allhosts
slots 2,[n1.lab.example=16]
pe_list threads
user_lists staff
h_rt 240:00:00
d_rt 1:00:00
load_thresholds NONE
