format: 1
model_version: 1
datasets: [beauty, ml-100k, ml-1m, nyc-10core, tiktok]
configs:
- {alpha: 0.6681383327272246, beta: 0.28000665153189963, neighbours: 50, normalise: true}
- {alpha: 0.18929466656475846, beta: 0.605253647337979, neighbours: null, normalise: false}
- {alpha: 0.6705607790632242, beta: 0.08976042877605286, neighbours: null, normalise: false}
- {alpha: 0.3296653374138679, beta: 0.09774068313595011, neighbours: 500, normalise: false}
- {alpha: 0.006057595333897936, beta: 0.621069368717659, neighbours: 200, normalise: false}
